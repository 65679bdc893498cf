// Conveniences only: every page but the grid can be read without them.
"use strict";

// The site is static, so only the reader's clock can tell that its data has gone stale.
for (const time of document.querySelectorAll("time")) {
  const minutes = (Date.now() - Date.parse(time.dateTime)) / 60_000;
  const [unit, length] = minutes < 60 ? ["minute", 1] : minutes < 2880 ? ["hour", 60] : ["day", 1440];
  time.title = time.textContent;
  time.textContent = new Intl.RelativeTimeFormat("en").format(-Math.round(minutes / length), unit);
}

// Time runs to the right, so a table that does not fit opens at its right end.
function showNewest(table) {
  table.style.setProperty("--names", `${table.querySelector("tbody th")?.offsetWidth ?? 0}px`);
  // Only outside a scrolling box can the heads stick to the top of the window.
  table.parentElement.classList.toggle("fits", table.offsetWidth <= table.parentElement.offsetWidth + 4);
  table.parentElement.scrollLeft = table.querySelector(".verdict") ? 0 : table.offsetWidth;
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

for (const input of document.querySelectorAll("[data-filter]")) {
  const rows = document.querySelectorAll("[data-filtered] tbody tr");
  const apply = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = row.textContent.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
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
