// Draws data/grid.js. The form is the only state, and the URL mirrors it. Runs after site.js.
"use strict";

const { stacks, states, rows, kinds: KINDS } = window.GRID;
const WIDTH = 14;
const PAGE = 150;
const form = document.getElementById("filters");
const table = document.getElementById("results");
const more = document.getElementById("more");
let limit = PAGE;

// Strings become text nodes, so names and messages are never parsed as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
const stackById = (id) => stacks.find((stack) => stack.id === id);

function resultAt(row, stack) {
  const run = row.runs.find(([first, last]) => first <= stack.number && stack.number <= last);
  return run && { state: states[run[2]], series: run[3] };
}

// The table of harness/analysis/changes.py, without metrics. A browser test holds the two together.
function changeBetween(row, from, to) {
  const [before, after] = [resultAt(row, from), resultAt(row, to)];
  if (!before || !after || before.series !== after.series) return null;
  const [old, now] = [before.state, after.state];
  if (old.reading === "nothing" || now.reading === "nothing") return null;
  if (old.reading !== now.reading) {
    const [works, fails] = old.reading === "works" ? [old, now] : [now, old];
    if (from.platform !== to.platform && fails.loaded && !works.loaded) return null;
    return old === works ? "regression" : "fix";
  }
  if (old.fingerprint === now.fingerprint || (old.status === "timeout" && now.status === "timeout")) return null;
  return now.progress < old.progress ? "regression" : "different";
}

// Between neighbours, the stored change knows about metrics too.
function kindBetween(row, from, to) {
  const isNext = from.group === to.group && from.number < to.number && resultAt(row, from);
  const between = row.runs.some(([first, last]) => Math.max(first, from.number + 1) <= Math.min(last, to.number - 1));
  return changeBetween(row, from, to) ?? (isNext && !between ? row.changes[to.number] : null);
}

// Each lane's stacks, and the part of them that is shown.
function windows(chosen) {
  const until = stackById(chosen.until);
  const wanted = stacks.filter((stack) =>
    until ? stack.group === until.group : ["lane", "platform"].every((key) => [stack[key], ""].includes(chosen[key])),
  );
  const lanes = [...new Set(wanted.map((stack) => stack.group))].map((name) => ({
    name,
    all: wanted.filter((stack) => stack.group === name),
  }));
  let room = WIDTH + 2;
  [...lanes].sort((a, b) => a.all.length - b.all.length).forEach((lane, done) => {
    const share = Math.min(WIDTH, Math.max(2, Math.floor(room / (lanes.length - done))));
    const end = until ? lane.all.indexOf(until) + 1 : lane.all.length;
    lane.shown = lane.all.slice(Math.max(0, end - share), end);
    room -= lane.shown.length;
  });
  return lanes;
}

function viewOf(chosen) {
  const [from, to] = [stackById(chosen.from), stackById(chosen.to)];
  if (from && to) {
    const lanes = [from, to].map((stack) => ({ name: stack.group, shown: [stack] }));
    const kindAt = (row, stack) => (stack === to ? kindBetween(row, from, to) : null);
    return { lanes, columns: [from, to], newest: [to], kindAt, pair: [from, to] };
  }
  const lanes = windows(chosen);
  const columns = lanes.flatMap((lane) => lane.shown);
  const newest = lanes.map(({ shown }) => shown.findLast((stack) => stack.ran) ?? shown.at(-1));
  return { lanes, columns, newest, kindAt: (row, stack) => row.changes[stack.number] };
}

function matches(row, chosen, view) {
  if ((chosen.flow && row.flow !== chosen.flow) || (chosen.tag && !row.tags.includes(chosen.tag))) return false;
  const found = (word) => row.text.includes(word) || row.runs.some((run) => states[run[2]].text.includes(word));
  if (!chosen.q.toLowerCase().split(/\s+/).every(found)) return false;
  if (chosen.changed && !view.columns.some((stack) => view.kindAt(row, stack))) return false;
  if (chosen.status === "failing") return view.newest.some((stack) => resultAt(row, stack)?.state.reading === "fails");
  // Without a search, a cell that ran on none of these stacks is noise.
  if (!chosen.status) return chosen.q || view.columns.some((stack) => resultAt(row, stack));
  return view.columns.some((stack) => resultAt(row, stack)?.state.status === chosen.status);
}

function laneHead({ name, all, shown }) {
  const head = element("th", { scope: "colgroup", colSpan: shown.length }, name);
  const jump = (text, stack) => {
    const button = element("button", { type: "button", ariaLabel: `${text} stacks in ${name}`, value: text }, text);
    button.addEventListener("click", () => {
      form.elements.until.value = stack.id;
      changed();
      (table.querySelector(`button[value=${text}]`) ?? table.parentElement).focus();
    });
    return button;
  };
  if (all && shown[0] !== all[0]) head.prepend(jump("earlier", all[all.indexOf(shown[0]) - 1]));
  if (all && shown.at(-1) !== all.at(-1)) head.append(jump("later", all[all.indexOf(shown.at(-1)) + WIDTH] ?? all.at(-1)));
  return head;
}

function head(view) {
  const label = (text) => element("th", { scope: "col", className: "label" }, text);
  const columns = view.columns.map((stack) => {
    const link = element("a", { href: `stack/${stack.id}.html`, title: stack.name }, view.pair ? stack.name : stack.short);
    const gaps = stack.gaps.length ? [element("small", { title: stack.gaps.join("; ") }, stack.ran ? "incomplete" : "no results")] : [];
    return element("th", { scope: "col" }, link, ...gaps);
  });
  return element(
    "thead",
    {},
    element("tr", { className: "lanes" }, element("td", { colSpan: 2 }), ...view.lanes.map(laneHead)),
    element("tr", {}, label("Case"), label("Flow"), ...columns, ...(view.pair ? [label("Change")] : [])),
  );
}

function cell(row, stack, view) {
  const state = resultAt(row, stack)?.state;
  if (!state) return element("td", { className: "none", title: "not run" }, "·");
  const kind = view.kindAt(row, stack);
  const title = [KINDS[kind], state.label, state.cause].filter(Boolean).join(": ");
  const text = kind === "metric" ? `${state.short} worse` : state.short;
  const href = state.fingerprint ? `failure/${state.fingerprint}.html` : kind && `case/${row.page}.html`;
  const className = `${state.status}${kind ? " changed" : ""}`;
  return element("td", { className, title }, href ? element("a", { href }, text) : text);
}

function verdictCell(row, [from, to]) {
  const kind = kindBetween(row, from, to);
  const [before, after] = [resultAt(row, from), resultAt(row, to)];
  const edited = before && after && before.series !== after.series;
  const pill = kind ? element("span", { className: `pill ${kind}` }, KINDS[kind]) : edited ? "case edited" : "";
  const cause = kind ? element("span", { className: "cause" }, (kind === "fix" ? before : after).state.cause) : "";
  return element("td", { className: "label verdict" }, pill, " ", cause);
}

function line(row, previous, view) {
  return element(
    "tr",
    { className: row.case === previous?.case ? "again" : "" },
    element("th", { scope: "row" }, element("a", { href: `case/${row.page}.html` }, row.case)),
    element("td", { className: "label" }, row.flow),
    ...view.columns.map((stack) => cell(row, stack, view)),
    ...(view.pair ? [verdictCell(row, view.pair)] : []),
  );
}

function tally(found, view) {
  const kinds = found.map((row) => kindBetween(row, ...view.pair));
  const count = (kind) => kinds.filter((other) => other === kind).length;
  return `: ${count("regression")} newly failing, ${count("different")} failing differently, ${count("fix")} fixed`;
}

function draw() {
  const chosen = { changed: "", ...Object.fromEntries(new FormData(form)) };
  const view = viewOf(chosen);
  const found = rows.filter((row) => matches(row, chosen, view));
  const lines = found.slice(0, limit).map((row, index) => line(row, found[index - 1], view));
  table.replaceChildren(...(lines.length ? [head(view), element("tbody", {}, ...lines)] : []));
  showNewest(table);
  const total = `${found.length.toLocaleString("en")} of ${counted(rows.length, "cell")}`;
  const rest = view.pair ? tally(found, view) : `, on ${view.columns.length} of ${counted(stacks.length, "stack")}. A framed result is a change`;
  document.getElementById("count").textContent = !rows.length ? "Nothing has run yet." : found.length ? `${total}${rest}.` : "No cell matches.";
  more.hidden = found.length <= limit;
  const diff = document.getElementById("diff");
  diff.hidden = !view.pair;
  if (view.pair) diff.querySelector("code").textContent = `harness diff ${view.pair.map((stack) => quoted(stack.name)).join(" ")}`;
}

function changed() {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", `${location.pathname}${query.size ? "?" : ""}${query}`);
  limit = PAGE;
  draw();
}

function prepare() {
  stacks.forEach((stack, number) => (stack.number = number));
  for (const state of states) state.text = `${state.fingerprint ?? ""} ${state.cause}`.toLowerCase();
  for (const row of rows) row.text = [row.case, row.flow, ...row.tags].join(" ").toLowerCase();
  const choices = {
    flow: rows.map((row) => row.flow),
    tag: rows.flatMap((row) => row.tags),
    platform: stacks.map((stack) => stack.platform),
    lane: stacks.map((stack) => stack.lane),
  };
  for (const [name, values] of Object.entries(choices)) {
    form.elements[name].append(...[...new Set(values)].sort().map((value) => new Option(value, value)));
  }
  for (const name of ["until", "from", "to"]) {
    for (const label of new Set(stacks.map((stack) => stack.group))) {
      const own = stacks.filter((stack) => stack.group === label).reverse();
      form.elements[name].append(element("optgroup", { label }, ...own.map((stack) => new Option(stack.name, stack.id))));
    }
  }
}

function restore() {
  const query = new URLSearchParams(location.search);
  for (const field of form.querySelectorAll("[name]")) {
    let value = query.get(field.name) ?? "";
    // A person who types the URL knows a stack by its name.
    if (["until", "from", "to"].includes(field.name)) {
      const named = stacks.filter((stack) => stack.name === value);
      const platform = query.get("platform") ?? named[0]?.platform;
      value = named.findLast((stack) => stack.platform === platform)?.id ?? value;
    }
    if (field.type === "checkbox") field.checked = Boolean(value);
    else field.value = value;
    // A link may name a flow or tag that is gone: it then matches nothing, rather than everything.
    if (field.selectedIndex === -1) field.append(new Option(value, value, false, true));
  }
}

prepare();
restore();
draw();
form.addEventListener("input", changed);
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => setTimeout(changed));
more.addEventListener("click", () => {
  limit += 2 * PAGE;
  draw();
});
