// Conveniences only: every page but the grid can be read without them.
"use strict";

// The site is static, so only the reader's clock can tell that its data has gone stale.
for (const time of document.querySelectorAll("time")) {
  const minutes = (Date.now() - Date.parse(time.dateTime)) / 60_000;
  const [unit, length] = minutes < 60 ? ["minute", 1] : minutes < 2880 ? ["hour", 60] : ["day", 1440];
  time.title = time.textContent;
  time.textContent = new Intl.RelativeTimeFormat("en").format(-Math.round(minutes / length), unit);
}

for (const lane of document.querySelectorAll("[data-due]")) {
  if (Date.now() > Date.parse(lane.dataset.due)) {
    lane.classList.replace("good", "warn");
    lane.querySelector("[data-quiet]").hidden = false;
  }
}

// Time runs to the right, so a table that does not fit opens at its right end.
function showNewest(table) {
  const box = table.parentElement;
  // Narrower marks are tried before any stack is scrolled out of sight.
  table.classList.remove("dense");
  table.classList.toggle("dense", table.offsetWidth > box.offsetWidth + 4);
  const names = table.querySelector("tbody th");
  const flows = table.querySelector("tbody th + .label");
  table.style.setProperty("--names", `${names?.offsetWidth ?? 0}px`);
  // Keeps what gets the focus clear of the fixed columns and heads.
  box.style.scrollPadding = `${table.tHead?.offsetHeight ?? 0}px 0 0 ${(names?.offsetWidth ?? 0) + (flows?.offsetWidth ?? 0) + 8}px`;
  box.classList.toggle("fits", table.offsetWidth <= box.offsetWidth + 4);
  box.scrollLeft = table.querySelector(".verdict") ? 0 : table.offsetWidth;
}
document.querySelectorAll(".matrix").forEach(showNewest);
let windowWidth = innerWidth;
addEventListener("resize", () => {
  // A phone changes the height as its address bar slides, which must not move the table.
  if (innerWidth !== windowWidth) document.querySelectorAll(".matrix").forEach(showNewest);
  windowWidth = innerWidth;
});

for (const command of document.querySelectorAll(".command")) {
  const code = command.querySelector("code");
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // Plain HTTP has no clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
  command.append(button);
}

// Users write aten::add, aten.add.Tensor or conv2d for what the programs call aten.add or aten.convolution.
const OPERATOR_ALIASES = [
  [/::/g, "."],
  [/^(torch\.(ops|nn\.functional|nn)?\.?|f\.)/, ""],
  [/^(\w+\.\w+)\.\w*$/, "$1"],
  [/conv(_?transpose)?[123]d$/, "convolution"],
  [/([a-z])_$/, "$1"],
];
const asOperator = (word) => OPERATOR_ALIASES.reduce((text, [from, to]) => text.replace(from, to), word);

for (const input of document.querySelectorAll("[data-filter]")) {
  const table = document.querySelector("[data-filtered]");
  const rows = [...table.querySelectorAll("tbody tr")];
  const texts = rows.map((row) => `${row.textContent} ${row.dataset.words ?? ""}`.toLowerCase());
  const spellings = (word) => (table.dataset.filtered === "operators" ? [word, asOperator(word)] : [word]);
  const apply = () => {
    const words = input.value.toLowerCase().split(/\s+/).map(spellings);
    rows.forEach((row, index) => (row.hidden = !words.every((word) => word.some((one) => texts[index].includes(one)))));
    const shown = rows.filter((row) => !row.hidden).length;
    document.querySelector("[data-matches]").textContent = !input.value ? "" : shown ? `${shown} of ${rows.length} shown.` : "No matches.";
    for (const tab of document.querySelectorAll(".tabs a")) tab.search = new URLSearchParams(input.value ? { q: input.value } : {});
  };
  input.value = new URLSearchParams(location.search).get("q") ?? "";
  if (input.value) apply();
  input.addEventListener("input", () => {
    history.replaceState(null, "", `?${new URLSearchParams(input.value ? { q: input.value } : {})}`);
    apply();
  });
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.closest("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
