// Draws data/grid.js. The form is the only state, and the URL mirrors it. Runs after site.js.
"use strict";

const { stacks, states, rows, letters, kinds: KINDS } = window.GRID;
const WIDTH = 14;
const STACK_FIELDS = ["until", "from", "to"];
const PAGE = 150;
const form = document.getElementById("filters");
const table = document.getElementById("results");
const more = document.getElementById("more");
let limit = history.state?.limit ?? PAGE;

// Strings become text nodes, so names and messages are never parsed as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : noun.endsWith("x") ? "es" : "s"}`;
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
const breakable = (name) => name.split(/(?<=_)|(?=\[)/).flatMap((part) => [part, element("wbr")]);
const stackById = (id) => stacks.find((stack) => stack.id === id);

const within = (runs, stack) => runs.find(([first, last]) => first <= stack.number && stack.number <= last);
const stateAt = (row, stack) => states[within(row.runs, stack)?.[2]];
const openFailureAt = (row, stack) => states[within(row.failing, stack)?.[2]];

// What `harness diff` says: a kind of change, why the cell was not compared, or null for no change.
function between(row, from, to) {
  const [before, after] = [stateAt(row, from), stateAt(row, to)];
  if (!before || !after) return before ? "only before" : after ? "only after" : null;
  const [i, j] = [from, to].map((stack) => row.results.findLast(([first]) => first <= stack.number)[1]);
  return i === null || j === null ? "see harness diff" : letters[row.pairs[i][j]];
}

function kindBetween(row, from, to) {
  const found = between(row, from, to);
  return found in KINDS ? found : null;
}

const isWanted = (stack, chosen) => ["lane", "platform"].every((key) => [stack[key], ""].includes(chosen[key]));

// The same stack on the chosen platform, if it ran there.
function onPlatform(stack, platform) {
  return stacks.findLast((other) => other.name === stack?.name && other.platform === platform) ?? stack;
}

// Each lane's stacks, and the part of them that is shown.
function windows(chosen) {
  const until = onPlatform(stackById(chosen.until), chosen.platform);
  const wanted = stacks.filter((stack) =>
    until ? stack.group === until.group : isWanted(stack, chosen),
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
  const [from, to] = [chosen.from, chosen.to].map((id) => onPlatform(stackById(id), chosen.platform));
  if (from && to) {
    const lanes = [from, to].map((stack) => ({ name: stack.group, shown: [stack] }));
    const kindAt = (row, stack) => (stack === to ? kindBetween(row, from, to) : null);
    return { lanes, columns: [from, to], newest: [to], kindAt, pair: [from, to] };
  }
  const lanes = windows(chosen);
  const columns = lanes.flatMap((lane) => lane.shown);
  const newest = lanes.map(({ shown }) => shown.at(-1));
  return { lanes, columns, newest, kindAt: (row, stack) => row.changes[stack.number] };
}

function matches(row, chosen, view) {
  if ((chosen.flow && row.flow !== chosen.flow) || (chosen.tag && !row.tags.includes(chosen.tag))) return false;
  const found = (word) => row.text.includes(word) || row.runs.some((run) => states[run[2]].text.includes(word));
  if (!chosen.q.toLowerCase().split(/\s+/).every(found)) return false;
  if (chosen.changed && !view.columns.some((stack) => view.kindAt(row, stack))) return false;
  if (chosen.status === "failing") return view.newest.some((stack) => openFailureAt(row, stack));
  // Without a search, a cell that ran on none of these stacks is noise.
  if (!chosen.status) return chosen.q || view.columns.some((stack) => stateAt(row, stack) ?? openFailureAt(row, stack));
  return view.columns.some((stack) => stateAt(row, stack)?.status === chosen.status);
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
  const state = stateAt(row, stack);
  const open = !state && !view.pair && openFailureAt(row, stack);
  if (open) {
    const link = element("a", { href: `failure/${open.fingerprint}.html` }, "(✕)");
    return element("td", { className: "unseen", title: `not run; ${open.label} when last run` }, link);
  }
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
  if (!kind) return element("td", { className: "label verdict" }, between(row, from, to) ?? "");
  const cause = element("span", { className: "cause" }, stateAt(row, kind === "fix" ? from : to).cause);
  return element("td", { className: "label verdict" }, element("span", { className: `pill ${kind}` }, KINDS[kind]), " ", cause);
}

function line(row, previous, view) {
  return element(
    "tr",
    { className: row.case === previous?.case ? "again" : "" },
    element("th", { scope: "row" }, element("a", { href: `case/${row.page}.html` }, ...breakable(row.case))),
    element("td", { className: "label" }, row.flow),
    ...view.columns.map((stack) => cell(row, stack, view)),
    ...(view.pair ? [verdictCell(row, view.pair)] : []),
  );
}

// Of all the cells that the other filters keep, so that "Changed only" hides no gap.
function tally(chosen, view) {
  const kept = rows.filter((row) => matches(row, { ...chosen, changed: "" }, view));
  const found = kept.map((row) => between(row, ...view.pair));
  const count = (kind) => found.filter((other) => other === kind).length;
  const changes = Object.entries(KINDS).map(([kind, noun]) => counted(count(kind), noun));
  const apart = found.filter((other) => other && !(other in KINDS)).length;
  return `: ${changes.join(", ")}; ${apart.toLocaleString("en")} not compared`;
}

// Why the chosen stacks cannot be shown, if they cannot.
function complaint(chosen, view) {
  const unknown = STACK_FIELDS.map((name) => chosen[name]).find((id) => id && !stackById(id));
  if (unknown) return `This report has no stack “${unknown}”.`;
  const named = view.pair ?? (chosen.until ? view.newest : []);
  // A comparison may cross lanes, so one side in the chosen lane is enough.
  const lane = named.some((stack) => stack.lane === chosen.lane) ? "" : chosen.lane;
  const odd = named.find((stack) => !isWanted(stack, { ...chosen, lane }));
  return odd ? `${odd.name} is in ${odd.group}, which the platform and lane filters leave out.` : "";
}

function diffCommand([from, to]) {
  // `harness diff` pairs stacks of one platform, unless it is given their keys.
  const words = from.platform === to.platform ? [from.name, to.name, "--platform", to.platform] : [from.key, to.key];
  return `harness diff ${words.map(quoted).join(" ")}`;
}

function draw() {
  const chosen = { changed: "", ...Object.fromEntries(new FormData(form)) };
  const view = viewOf(chosen);
  const problem = complaint(chosen, view);
  Object.assign(document.getElementById("unknown"), { textContent: problem, hidden: !problem });
  const found = problem ? [] : rows.filter((row) => matches(row, chosen, view));
  const lines = found.slice(0, limit).map((row, index) => line(row, found[index - 1], view));
  table.replaceChildren(...(lines.length ? [head(view), element("tbody", {}, ...lines)] : []));
  showNewest(table);
  table.parentElement.hidden = !lines.length;
  const total = `${found.length.toLocaleString("en")} of ${counted(rows.length, "cell")}`;
  const rest = view.pair ? tally(chosen, view) : `, on ${view.columns.length} of ${counted(stacks.length, "stack")}. A framed result is a change`;
  document.getElementById("count").textContent = !rows.length ? "Nothing has run yet." : problem ? "" : found.length || view.pair ? `${total}${rest}.` : "No cell matches.";
  more.hidden = found.length <= limit;
  const diff = document.getElementById("diff");
  diff.hidden = !view.pair || Boolean(problem);
  if (view.pair) diff.querySelector("code").textContent = diffCommand(view.pair);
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
  for (const name of STACK_FIELDS) {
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
    if (STACK_FIELDS.includes(field.name)) {
      const named = stacks.filter((stack) => stack.name === value);
      value = named.findLast((stack) => stack.platform === named[0].platform)?.id ?? value;
    }
    if (field.type === "checkbox") field.checked = !["", "0", "false"].includes(value);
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
  // Back returns to this entry, and so to as many rows.
  history.replaceState({ limit }, "");
  const shown = table.tBodies[0].rows.length;
  draw();
  table.tBodies[0].rows[shown].querySelector("a").focus();
});
