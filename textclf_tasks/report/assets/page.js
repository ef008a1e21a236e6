// Sorts each section of a table by the chosen column. Empty cells stay last.
document.addEventListener("click", (event) => {
  const heading = event.target.closest("thead button")?.parentElement;
  if (!heading) return;
  const column = heading.cellIndex;
  const current = heading.getAttribute("aria-sort");
  const descending = current ? current === "ascending" : column > 0;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const compare = (first, second) => {
    const [a, b] = [first.cells[column], second.cells[column]];
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
    const order = "value" in a.dataset
      ? a.dataset.value - b.dataset.value
      : a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    return descending ? -order : order;
  };
  for (const section of heading.closest("table").tBodies) {
    section.append(...[...section.rows].filter((row) => !row.matches(".heading")).sort(compare));
  }
});
