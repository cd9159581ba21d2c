const table = document.getElementById("containers");
const rows = [...table.tBodies[0].rows];
const headers = [...table.tHead.rows[0].cells];

document.getElementById("filter").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = row.textContent.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
});

headers.forEach((header, column) => {
  const isNumber = header.classList.contains("number");
  header.addEventListener("click", () => {
    const descending = header.ariaSort ? header.ariaSort === "ascending" : isNumber;
    headers.forEach((each) => each.removeAttribute("aria-sort"));
    header.ariaSort = descending ? "descending" : "ascending";
    const key = (row) => (isNumber ? row.cells[column].dataset.value : row.cells[column].textContent);
    rows.sort((first, second) => {
      const [a, b] = [key(first), key(second)];
      // No data is not a zero, so it comes last either way.
      if (a === "" || b === "") return (a === "") - (b === "");
      return (isNumber ? a - b : a.localeCompare(b)) * (descending ? -1 : 1);
    });
    rows.forEach((row) => table.tBodies[0].append(row));
  });
});
