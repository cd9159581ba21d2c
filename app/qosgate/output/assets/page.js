const filter = document.getElementById("filter");
const teams = [...document.querySelectorAll("section.team")];

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  let shown = 0;
  let all = 0;
  for (const team of teams) {
    const containers = [...team.querySelector("table").tBodies];
    for (const each of containers) {
      const text = `${team.dataset.name} ${each.textContent}`.toLowerCase();
      each.hidden = !words.every((word) => text.includes(word));
    }
    const matching = containers.filter((each) => !each.hidden).length;
    team.hidden = matching === 0;
    shown += matching;
    all += containers.length;
  }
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
  filter.addEventListener("input", applyFilter);
  // After Back, the browser refills the field with no event of its own.
  addEventListener("pageshow", () => setTimeout(applyFilter));
}
for (const header of document.querySelectorAll(".team th[scope=col]")) {
  header.addEventListener("click", () => sortBy(header));
}
