"use strict";
// The questions of each board: filter them, and open one. Data only ever becomes text nodes.

const PAGE = 25;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

// Apostrophes, quotes and dashes come in several forms, and a keyboard has one of each.
function folded(text) {
  const plain = text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");
  return plain.replace(/[\u2018\u2019\u02bc`]/g, "'").replace(/[\u201c\u201d]/g, '"').replace(/[\u2010-\u2014]/g, "-");
}

// A narrow list shows only how a name begins, so a long one loses what it shares with another.
function telling(names) {
  const sorted = [...names].sort();
  return names.map((name) => {
    const at = sorted.indexOf(name);
    const shared = (other = "") => `${name}\0`.split("").findIndex((x, n) => x !== other[n]);
    const start = Math.max(shared(sorted[at - 1]), shared(sorted[at + 1]));
    return name.length > 36 && start > 24 ? `${name.slice(0, 10)}…${name.slice(start - 12)}` : name;
  });
}

function spoken(choice) {
  return { "-": "no answer", "+": "no option" }[choice] ?? choice;
}

function explore(explorer) {
  const { ids, key, rows, runs, fields, suspects, texts, versions, flagged, conditioned: others } = JSON.parse(
    explorer.querySelector(".data").textContent,
  );
  const replies = explorer.querySelectorAll(".replies"); // parsed when their question is opened
  const form = explorer.querySelector("form");
  const list = explorer.querySelector(".found");
  const more = explorer.querySelector(".more");
  const { right, wrong, slice, flag, text } = form.elements;
  const inputs = [right, wrong, slice, flag, text];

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
  const searched = []; // filled at the first search, since the replies can be many megabytes
  function searchable(i) {
    if (searched[i]) return searched[i];
    const written = replies.length ? JSON.parse(replies[i].textContent).flat().flatMap((x) => x.slice(1)) : [];
    const further = conditioned.flatMap(({ run }) => run.replies?.[i] ?? []);
    return (searched[i] = folded([ids[i], ...(texts?.[i] ?? []), ...written, ...further].join("\0")));
  }

  const slices = [["any", () => true]];
  if (suspects.length) slices.push(["suspect keys", (i) => suspects.includes(ids[i])]);
  for (const [field, values] of fields) {
    for (const value of [...new Set(values)].sort()) {
      slices.push([`${field}: ${value}`, (i) => values[i] === value]);
    }
  }
  slice.append(...slices.map(([name]) => new Option(name)));
  const names = new Map([...others, ...choosable.map((row) => [row.id, row.name])]);
  const shortened = telling([...names.values()]);
  const short = new Map([...names.keys()].map((id, n) => [id, shortened[n]]));
  const flags = new Map(flagged.map((x) => [`${x.code} ${x.row}`, new Set(x.places)]));
  flag.append(new Option("any", ""));
  flag.append(...flagged.map((x) => new Option(`${x.name}: ${short.get(x.row) ?? "any run"}`, `${x.code} ${x.row}`)));
  for (const select of [right, wrong]) {
    select.append(new Option("any", ""), new Option("every run", "all"));
    select.append(...choosable.map((row) => new Option(short.get(row.id), row.id)));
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
      const sure = run.scale && choice !== "-" && run.confidences[i] !== null && `${run.scale} ${run.confidences[i].toFixed(2)}`;
      const found = written[n] ?? [];
      const brief = found.length === 1 && !found[0][1] && found[0][2].length <= 80 && found[0][2];
      const cells = [
        make("td", { className: "name first" }, run.name),
        make("td", { className: outcome }, `${spoken(choice)}, ${outcome}`),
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
        make("span", { className: outcome }, `${spoken(choice)}, ${outcome}`),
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
    const start = texts && make("span", { className: "start" }, texts[i][0].slice(0, 200));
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
    const words = folded(text.value).trim();
    const inSlice = slices[slice.selectedIndex][1];
    const isFlagged = (i) => flags.get(flag.value)?.has(i) ?? true;
    found = [...ids.keys()].filter((i) => passes(i) && inSlice(i) && isFlagged(i) && (!words || searchable(i).includes(words)));
    const whose = [right, wrong].filter((x) => names.has(x.value)).map((x) => `; ${x.name}: ${names.get(x.value)}`);
    explorer.querySelector("[role=status]").textContent = `${found.length} of ${ids.length} questions${whose.join("")}`;
    list.replaceChildren();
    extend();
    if (found.length === 1) list.firstChild.open = true;
  }

  function choose(values) {
    for (const input of inputs) {
      input.value = values[input.name] ?? "";
      if (input.selectedIndex < 0) input.selectedIndex = 0;
    }
    filter();
  }

  // The filters belong to the place in the history, so Back brings them and their list together.
  function remember() {
    const values = Object.fromEntries(inputs.map((input) => [input.name, input.value]));
    history.replaceState({ ...history.state, [explorer.id]: values }, "");
  }

  more.addEventListener("click", () => {
    const first = list.children.length;
    extend();
    list.children[first].firstChild.focus();
  });
  form.addEventListener("input", filter);
  form.addEventListener("change", remember);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => setTimeout(() => (filter(), remember())));
  for (const link of explorer.parentElement.querySelectorAll("[data-right], [data-text], [data-flag]")) {
    link.addEventListener("click", () => setTimeout(() => (choose(link.dataset), remember())));
  }
  addEventListener("pagehide", remember);
  addEventListener("popstate", () => (history.state?.[explorer.id] ? choose(history.state[explorer.id]) : remember()));
  choose(history.state?.[explorer.id] ?? {});
  remember();
}

document.querySelectorAll(".explorer").forEach(explore);
