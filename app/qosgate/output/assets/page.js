const filter = document.getElementById("filter");

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const section of document.querySelectorAll("section.filtered")) {
    const entries = [...section.querySelector("table").tBodies];
    for (const each of entries) {
      const text = `${section.dataset.name ?? ""} ${each.dataset.words ?? ""} ${each.textContent}`.toLowerCase();
      each.hidden = !words.every((word) => text.includes(word));
    }
    section.hidden = entries.every((each) => each.hidden);
  }
  // With many namespaces, their list would push the results off the screen.
  document.querySelector("nav").hidden = words.length > 0;
  const [shown, all] = [":not([hidden])", ""].map((which) => document.querySelectorAll(`.team tbody${which}`).length);
  const status = shown ? `${shown} of ${all} containers match.` : "No container matches the filter.";
  document.getElementById("matches").textContent = words.length ? status : "";
}

function sortBy(header) {
  const table = header.closest("table");
  const isNumber = header.classList.contains("number");
  const descending = header.ariaSort ? header.ariaSort === "ascending" : isNumber;
  for (const each of header.parentElement.cells) each.removeAttribute("aria-sort");
  header.ariaSort = descending ? "descending" : "ascending";
  const key = (container) => {
    const cell = container.rows[0].cells[header.cellIndex];
    return isNumber ? cell.dataset.value : cell.textContent;
  };
  const sorted = [...table.tBodies].sort((first, second) => {
    const [a, b] = [key(first), key(second)];
    // No data is not a zero, so it comes last either way.
    if (a === "" || b === "") return (a === "") - (b === "");
    return (isNumber ? a - b : a.localeCompare(b)) * (descending ? -1 : 1);
  });
  table.append(...sorted);
}

if (filter) {
  filter.addEventListener("input", () => {
    applyFilter();
    filter.scrollIntoView({ block: "start" });
  });
  // After Back, the browser refills the field with no event of its own.
  addEventListener("pageshow", () => setTimeout(applyFilter));
}
for (const header of document.querySelectorAll(".team th[scope=col]")) {
  header.addEventListener("click", () => sortBy(header));
}
