// Shows one section at a time, and draws it when it is first opened.

const quiet = (words) => element("p", { class: "quiet" }, [words]);

// Copies `content` on a click. Where the browser forbids that, it offers the text to select.
function copyOnClick(button, status, content) {
  button.onclick = async () => {
    status.textContent = "";
    try {
      await navigator.clipboard.writeText(content);
      status.textContent = "Copied.";
    } catch {
      const box = element("textarea", { readonly: "", "aria-label": "The text to copy" }, [content]);
      status.replaceChildren(box);
      box.select();
    }
  };
}

// A chart with a menu of what it can show. Returns the function that draws it again.
function chartWithMenu(card, axes, first, draw) {
  const menu = card.querySelector("select"), chart = card.querySelector(".chart");
  fill(menu, {}, Object.entries(axes).map(([value, axis]) => element("option", { value }, [axis])));
  if (first in axes) menu.value = first;
  let width = 0;
  const redraw = () => chart.replaceChildren(...draw(menu.value, axes[menu.value], width));
  const resize = () => {
    if ([0, width].includes(chart.clientWidth)) return;
    width = chart.clientWidth;
    redraw();
  };
  resize();
  addEventListener("resize", resize);
  return (menu.onchange = redraw);
}

function curvesCard(card, { rows, curves }) {
  const trained = rows.filter((row) => row.runs.length);
  const chosen = new Set([trained[0], trained.at(-1)]);
  const redraw = chartWithMenu(card, curves, null, (...view) => learningCurves(trained.filter((row) => chosen.has(row)), ...view));
  fill(card.querySelector(".chips"), {}, trained.map((row) => {
    const chip = element("button", { "aria-pressed": chosen.has(row), style: `--colour: ${row.colour}` }, [row.label]);
    chip.onclick = () => {
      if (!chosen.delete(row)) chosen.add(row);
      chip.setAttribute("aria-pressed", chosen.has(row));
      redraw();
    };
    return chip;
  }));
}

function runDetails(row, run, axes, columns) {
  const list = (facts) => element("dl", {}, Object.entries(facts).map(([name, value]) =>
    element("div", {}, [element("dt", {}, [name]), element("dd", {}, [value])])));
  const heading = (words) => element("h3", {}, [words]);
  const command = `${row.command} seed=${run.seed}`;
  const [button, status] = [element("button", {}, ["Copy the command"]), element("span", { role: "status" })];
  copyOnClick(button, status, command);
  const scores = Object.entries(run.metrics).map(([name, value]) => [axes[name], known(value) ? number(value) : "undefined"]);
  return element("tr", { class: "more" }, [element("td", { colspan: columns }, [
    heading("To repeat it"),
    element("pre", {}, [command]),
    quiet(command.includes("dataset.path=GRAPH") ? "Put the path of your graph.yaml for GRAPH: a record holds no path." : ""),
    element("p", {}, [button, " ", status]),
    heading("Options that are not the defaults of this data set and model"),
    Object.keys(row.changed).length ? list(row.changed) : quiet("None."),
    heading("Scores"), list(Object.fromEntries(scores)),
    heading("Provenance"), list(run.facts),
    element("details", {}, [element("summary", {}, ["All options"]), list(row.options)]),
  ])]);
}

// "seed 3" is that seed alone. Any other word must be in the run's line, or in one of its options.
function filterBy(query) {
  const seedPattern = /\bseeds?[\s=:]*(\d+)/g, text = query.toLowerCase();
  const seeds = [...text.matchAll(seedPattern)].map((match) => Number(match[1]));
  const words = text.replace(seedPattern, " ").split(/\s+/).filter((word) => !"seeds".startsWith(word));
  return ({ entry, row, run }) => {
    const line = [...entry.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    const options = Object.entries(row.options).map((option) => option.join("=").toLowerCase());
    const found = (word) => line.includes(word) || (word.includes("=") && options.some((option) => `.${option}`.endsWith(`.${word}`)));
    return (!seeds.length || seeds.includes(run.seed)) && words.every(found);
  };
}

function runsCard(card, { rows, metrics, metric, decimals }) {
  const commit = (hash = "null") => (hash === "null" ? "" : hash.slice(0, 8) + (hash.endsWith("+") ? "+" : ""));
  const columns = [
    ["Row", "l", (run, row) => row.label],
    ["Seed", "r", (run) => run.seed],
    [metrics[metric], "r", (run) => run.metrics[metric]?.toFixed(Math.min(decimals, 100))],
    ["Best epoch", "r", (run) => `${run.best} of ${run.epochs.at(-1) ?? "?"}`],
    ["Seconds", "r", (run) => run.seconds?.toFixed(1)],
    ["Commit", "l", (run) => commit(run.facts.commit)],
    ["Device", "l", (run) => run.facts.device],
    ["Finished (UTC)", "l", (run) => run.facts.finished.slice(0, 16).replace("T", " ")],
  ];
  const lines = rows.flatMap((row) => row.runs.map((run) => {
    const cells = columns.map(([name, side, read]) => element("td", { class: side, "data-label": name }, [read(run, row) ?? ""]));
    const entry = element("tr", { tabindex: 0, "aria-expanded": false }, cells);
    const toggle = () => {
      const isOpen = entry.ariaExpanded === "true";
      if (isOpen) entry.nextElementSibling.remove();
      else entry.after(runDetails(row, run, metrics, columns.length));
      entry.ariaExpanded = !isOpen;
    };
    entry.onclick = () => {
      if (getSelection().isCollapsed) toggle(); // a drag selects text to copy
    };
    entry.onkeydown = (event) => {
      if (!["Enter", " "].includes(event.key)) return;
      event.preventDefault();
      toggle();
    };
    return { entry, row, run };
  }));
  const head = element("tr", {}, columns.map(([name, side]) => element("th", { class: side }, [name])));
  const body = element("tbody"), input = card.querySelector("input");
  card.querySelector(".scroll").append(element("table", {}, [element("thead", {}, [head]), body]));
  input.oninput = () => {
    const shown = lines.filter(filterBy(input.value));
    body.replaceChildren();
    for (const { entry } of shown) body.append(fill(entry, { "aria-expanded": false }));
    card.querySelector("[role=status]").textContent = shown.length
      ? `${shown.length} of ${lines.length} runs. Open one by a click or Enter.`
      : `No run matches “${input.value}”. Try a row's name, “seed 3” or “model.depth=2”.`;
  };
  input.oninput();
}

function familyCard(card, differences) {
  card.querySelector("thead tr").append(element("th", { class: "interval" }));
  const entries = card.querySelectorAll("tbody tr");
  intervals(differences).forEach((chart, n) => {
    entries[n].lastElementChild.classList.add(differences[n].verdict);
    entries[n].append(element("td", { class: "interval" }, [chart]));
  });
}

function drawSection(section) {
  const source = section.querySelector("script");
  if (!source) return;
  const numbers = JSON.parse(source.textContent);
  source.remove();
  section.querySelectorAll(".copy").forEach((bar, n) => {
    for (const button of bar.querySelectorAll("button")) copyOnClick(button, bar.firstChild, numbers.copies[n][button.value]);
  });
  if (!section.querySelector(".runs")) return;
  chartWithMenu(section.querySelector(".boxes"), numbers.metrics, numbers.metric, (...view) => boxplots(numbers, ...view));
  curvesCard(section.querySelector(".curves"), numbers);
  section.querySelectorAll(".family").forEach((card, n) => familyCard(card, numbers.families[n]));
  runsCard(section.querySelector(".runs"), numbers);
}

// A table that is too wide wraps its headings, then its cells. If that is not enough, each row becomes a block.
function fitTables() {
  for (const frame of document.querySelectorAll("section:not([hidden]) .scroll")) {
    for (const layout of ["", "tight", "tightest", "stacked"]) {
      frame.dataset.layout = layout;
      if (frame.scrollWidth <= frame.clientWidth) break;
    }
  }
}

function route() {
  const sections = [...document.querySelectorAll("section")];
  const found = sections.find((section) => `#${section.id}` === location.hash), current = found ?? sections[0];
  document.getElementById("missing").hidden = Boolean(found) || !location.hash;
  for (const section of sections) section.hidden = section !== current;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${current.id}` ? "page" : null;
  }
  drawSection(current);
  dispatchEvent(new Event("resize")); // the window may have changed while the section was hidden
  scrollTo(0, 0);
}

addEventListener("resize", fitTables);
addEventListener("hashchange", route);
route();
