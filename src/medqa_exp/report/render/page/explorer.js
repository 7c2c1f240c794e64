"use strict";
// The questions of each board: filter them, and open one. Data only ever becomes text nodes.

const PAGE = 25;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function explore(explorer) {
  const { ids, key, rows, runs, fields, suspects, texts, versions } = JSON.parse(
    explorer.querySelector(".data").textContent,
  );
  const replies = explorer.querySelectorAll(".replies"); // parsed when their question is opened
  const form = explorer.querySelector("form");
  const list = explorer.querySelector(".found");
  const more = explorer.querySelector(".more");
  const { right, wrong, slice, text } = form.elements;

  // For each choice of "who", the share of its runs that are right on each question.
  const shares = (some) =>
    ids.map((_, i) => some.filter((run) => run.choices[i] === key[i]).length / some.length);
  const all = shares(runs);
  const share = new Map(rows.map((row, n) => [row.id, shares(runs.filter((x) => x.row === n))]));
  const choosable = [...rows];
  const conditioned = versions.flatMap((version) => version.runs.map((run) => ({ version, run })));
  for (const id of new Set(conditioned.map(({ run }) => run.row))) {
    const seeds = conditioned.filter(({ run }) => run.row === id);
    // NaN where the condition does not apply, so that such a question is neither right nor wrong.
    const right = (i) => seeds.map(({ version, run }) => (run.choices[i] === " " ? NaN : run.choices[i] === version.key[i]));
    share.set(id, ids.map((_, i) => right(i).reduce((a, b) => a + b, 0) / seeds.length));
    choosable.push({ id, name: `${seeds[0].run.name}, ${seeds[0].version.name}` });
  }
  const searched = ids.map((id, i) => [id, ...(texts?.[i] ?? [])].join("\n").toLowerCase());

  const slices = [["any", () => true]];
  if (suspects.length) slices.push(["suspect keys", (i) => suspects.includes(ids[i])]);
  for (const [field, values] of fields) {
    for (const value of [...new Set(values)].sort()) {
      slices.push([`${field}: ${value}`, (i) => values[i] === value]);
    }
  }
  slice.append(...slices.map(([name]) => new Option(name)));
  for (const select of [right, wrong]) {
    select.append(new Option("any", ""), new Option("every run", "all"));
    select.append(...choosable.map((row) => new Option(row.name, row.id)));
  }

  function passes(i) {
    const [ours, theirs] = [right, wrong].map((select) => share.get(select.value)?.[i]);
    if ((right.value === "all" && all[i] < 1) || (wrong.value === "all" && all[i] > 0)) return false;
    return (ours ?? 1) > (theirs ?? 0); // with seeds: right more often
  }

  function samples(found) {
    return found.map(([letter, thinking, reply], n) =>
      make(
        "details",
        {},
        make("summary", {}, found.length > 1 ? `sample ${n + 1}: ${letter ?? "no answer"}` : "read"),
        thinking && make("p", { className: "text thinking" }, thinking),
        make("p", { className: "text" }, reply),
      ),
    );
  }

  function answers(i) {
    const written = replies.length ? JSON.parse(replies[i].textContent) : [];
    return runs.map((run, n) => {
      const choice = run.choices[i];
      const outcome = choice === key[i] ? "right" : "wrong";
      const sure = run.scale && choice !== "-" && `${run.scale} ${run.confidences[i].toFixed(2)}`;
      const found = written[n] ?? [];
      const brief = found.length === 1 && !found[0][1] && found[0][2].length <= 80 && found[0][2];
      const cells = [
        make("td", { className: "name first" }, run.name),
        make("td", { className: outcome }, `${choice === "-" ? "no answer" : choice}, ${outcome}`),
        make("td", {}, sure),
        make("td", {}, ...(brief ? [brief !== choice && brief] : samples(found))),
      ];
      return make("tbody", {}, make("tr", {}, ...cells));
    });
  }

  function listed(options, letter) {
    const items = options.map((option, n) => {
      const isKey = n === letter.charCodeAt(0) - 65;
      return make("li", { className: isKey ? "right" : "" }, option, isKey && " (the key)");
    });
    return make("ol", {}, ...items);
  }

  // One version of question i: what differs from the plain text, and what each run chose.
  function card(i, name, letter, shown, some) {
    const chosen = some.filter((run) => run.choices[i] !== " ").map((run) => {
      const choice = run.choices[i];
      const outcome = choice === letter ? "right" : "wrong";
      const pushed = run.suggested?.[i].trim() && `; ${run.suggested[i]} was recommended`;
      const said = (run.replies?.[i] ?? []).filter((reply) => reply.trim() !== choice);
      return make(
        "div",
        {},
        `${run.name}: `,
        make("span", { className: outcome }, `${choice === "-" ? "no answer" : choice}, ${outcome}`),
        pushed,
        ...said.map((x) => make("details", {}, make("summary", {}, "reply"), make("p", { className: "text" }, x))),
      );
    });
    const body = shown
      ? [
          ...(shown.passages ?? []).map((x, n) => make("p", { className: "text thinking" }, `[${n + 1}] ${x}`)),
          ...[shown.question, shown.added].map((x) => x && make("p", { className: "text" }, x)),
          shown.hidden && make("p", { className: "note" }, "Only the judge saw the options. A letter below is its reading."),
          listed(shown.options ?? texts[i].slice(1), letter),
        ]
      : [make("p", { className: "note" }, `The key is ${letter}.`, texts && " Its text cannot be made again.")];
    const content = letter === " " ? [make("p", { className: "note" }, "It does not apply.")] : [...body, ...chosen];
    return make("div", { className: "version" }, make("h4", {}, name), ...content);
  }

  function sideBySide(i) {
    const cards = versions.map((x) => card(i, x.name, x.key[i], x.texts[i], x.runs));
    return make("div", { className: "versions" }, card(i, "plain", key[i], texts && {}, runs), ...cards);
  }

  function opened(i) {
    const [question, ...options] = texts?.[i] ?? [];
    const headers = ["run", "choice", runs.some((x) => x.scale) && "confidence", replies.length && "reply"];
    const head = make("thead", {}, make("tr", {}, ...headers.map((x) => make("th", {}, x))));
    return make(
      "div",
      { className: "opened" },
      question && make("p", { className: "text" }, question),
      versions.length ? sideBySide(i) : question && listed(options, key[i]),
      make("p", { className: "note" }, fields.map(([x, values]) => `${x}: ${values[i]}`).join("; ")),
      make("table", {}, head, ...answers(i)),
    );
  }

  function question(i) {
    const facts = `key ${key[i]}, ${Math.round(all[i] * runs.length)} of ${runs.length} right`;
    const start = texts && make("span", {}, texts[i][0].slice(0, 200));
    const details = make("details", {}, make("summary", {}, ids[i], make("span", {}, facts), start));
    details.addEventListener("toggle", () => details.append(opened(i)), { once: true });
    return details;
  }

  let found = [];
  function extend() {
    const shown = list.children.length;
    list.append(...found.slice(shown, shown + PAGE).map(question));
    more.hidden = list.children.length === found.length;
  }

  function filter() {
    const words = text.value.trim().toLowerCase();
    const inSlice = slices[slice.selectedIndex][1];
    found = [...ids.keys()].filter((i) => passes(i) && inSlice(i) && searched[i].includes(words));
    explorer.querySelector("[role=status]").textContent = `${found.length} of ${ids.length} questions`;
    list.replaceChildren();
    extend();
    if (found.length === 1) list.firstChild.open = true;
  }

  more.addEventListener("click", extend);
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => setTimeout(filter));
  for (const link of explorer.parentElement.querySelectorAll("[data-right], [data-text]")) {
    link.addEventListener("click", () => {
      for (const input of [right, wrong, text]) input.value = link.dataset[input.name] ?? "";
      slice.selectedIndex = 0;
      filter();
    });
  }
  filter();
}

document.querySelectorAll(".explorer").forEach(explore);
