// The selection, and the keys and clicks that move it.

const changedRows = () => [...rows.keys()].filter((index) => rows[index].mark && rows[index].mark !== rows[rows[index].parent]?.mark);

function openView(view) {
  if (state.view === view) return;
  const hadFocus = document.activeElement === byId(state.view);
  state.view = view;
  for (const tab of byId("views").children) {
    tab.ariaSelected = tab.dataset.view === view;
    byId(tab.dataset.view).hidden = tab.dataset.view !== view;
  }
  byId("file").hidden = view !== "source" || data.files.length < 2;
  byId("folding").hidden = view !== "listing" || !rows.some((row) => row.region);
  annotateSource();
  if (hadFocus) byId(view).focus();
}

// A row with no source can only be shown among the ops.
function select(index, value = null) {
  Object.assign(state, { row: index, value });
  if (!hasSource(index)) openView("listing");
  drawTimeBar();
  if (state.view === "source") revealLine(...locationOf(rows[index]).slice(1));
  else revealRow();
  drawPanels();
}

function redraw() {
  annotateSource();
  select(state.row, state.value);
}

function switchView(view) {
  const withSource = [...rows.keys()].filter(hasSource);
  if (view === "source" && !withSource.length) return;
  openView(view);
  if (view === "listing" || hasSource(state.row)) select(state.row, state.value);
  else select(withSource[nextAmong(withSource, (index) => index - state.row, 0)]);
}

function jump(index, value = null) {
  state.history.push([state.row, state.value]);
  select(index, value);
}

function goToDefinition(id) {
  jump(definitionOf(id) ?? state.row, values[id].row === null ? (values[id].successor ?? id) : id);
}

function goToNextUse() {
  const id = state.value ?? rows[state.row].defines[0];
  const users = values[id]?.users ?? [];
  if (users.length) jump(users[nextAmong(users, (index) => index - state.row, 1)], id);
}

function goToChange(step) {
  const changes = changedRows();
  if (changes.length) jump(changes[nextAmong(changes, (index) => index - state.row, step)]);
}

function goToHeadline({ row, moment: address }) {
  if (address) goToMoment(address);
  annotateSource();
  jump(row);
}

function movementKeys(move, view) {
  const page = () => Math.floor(byId(view).clientHeight / ROW_HEIGHT);
  const steps = { ArrowDown: () => 1, ArrowUp: () => -1, PageDown: page, PageUp: () => -page(), Home: () => -Infinity, End: () => Infinity };
  return Object.fromEntries(Object.entries(steps).map(([key, step]) => [key, () => move(step())]));
}

const KEYS_BY_ID = {
  source: { ...movementKeys(moveInSource, "source"), Enter: () => switchView("listing") },
  listing: {
    ...movementKeys(moveInListing, "listing"),
    ArrowRight: () => (rows[state.row].folded ? setFolded(state.row, false) : hasChildren(state.row) && moveInListing(1)),
    ArrowLeft: () =>
      hasChildren(state.row) && !rows[state.row].folded ? setFolded(state.row, true) : select(rows[state.row].parent ?? state.row),
  },
  search: {
    Enter: (event) => goToMatch(event.shiftKey ? -1 : 1),
    Escape: () => byId(state.view).focus(),
    ArrowDown: () => byId(state.view).focus(),
  },
};

const PAGE_KEYS = {
  "/": () => byId("search").select(),
  n: () => goToMatch(1),
  N: () => goToMatch(-1),
  c: () => goToChange(1),
  C: () => goToChange(-1),
  o: () => switchView(state.view === "source" ? "listing" : "source"),
  d: () => rows[state.row].uses.length && goToDefinition(rows[state.row].uses[0]),
  u: goToNextUse,
  b: () => state.history.length && select(...state.history.pop()),
  "]": () => stepIteration(1),
  "[": () => stepIteration(-1),
};

// A control that was drawn anew has lost the focus, which then goes to the code.
function keepFocus(control) {
  if (!control.isConnected) byId(state.view).focus({ preventScroll: true });
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const takesText = event.target.matches("select, #search, .iteration");
  const action = KEYS_BY_ID[event.target.id]?.[event.key] ?? (!takesText && PAGE_KEYS[event.key]);
  if (action) {
    event.preventDefault();
    action(event);
    keepFocus(event.target);
  }
}

function onClick(event) {
  const target = event.target.closest("[data-value], [data-row], [data-headline], [data-view], [data-panel], .line");
  if (!target) return;
  const { value, row, headline, view, panel, line } = target.dataset;
  const holder = target.closest(".row");
  if (holder) state.row = Number(holder.dataset.row);
  if (view) switchView(view);
  if (panel) {
    state.panel = panel;
    drawPanels();
  } else if (event.target.matches(".fold")) setFolded(Number(row), !rows[row].folded);
  else if (headline) goToHeadline(data.headlines[headline]);
  else if (line) selectLine(sourceView.file, Number(line));
  else if (row) jump(Number(row), value === undefined ? null : Number(value));
  else if (value) goToDefinition(Number(value));
  keepFocus(target);
}

function toggleTheme() {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

function listen() {
  byId("listing").addEventListener("scroll", drawListing);
  byId("search").addEventListener("input", search);
  byId("fold-all").addEventListener("click", () => foldAll(true));
  byId("unfold-all").addEventListener("click", () => foldAll(false));
  byId("theme").addEventListener("click", toggleTheme);
  byId("more").addEventListener("click", showMoreHeadlines);
  byId("leaves").addEventListener("change", drawFlow);
  byId("file").addEventListener("change", ({ target }) => selectLine(target.selectedIndex, Math.min(...lineRows[target.selectedIndex].keys())));
  byId("source").addEventListener("dblclick", () => switchView("listing"));
  document.addEventListener("click", onClick);
  document.addEventListener("keydown", onKey);
  new ResizeObserver(drawListing).observe(byId("listing"));
}

function start() {
  indexRows();
  indexLines();
  refold();
  startPanels();
  listen();
  byId("file").append(...data.files.map(({ name }) => new Option(name)));
  byId("views").firstElementChild.hidden = !data.files.length;
  byId("time").hidden = byId("time-keys").hidden = !recorded?.root.runs;
  byId("change-keys").hidden = !data.successors;
  const asked = data.opensAt?.length ? { row: data.opensAt.at(-1)[0], moment: data.opensAt } : undefined;
  const first = asked ?? data.headlines.find(({ row }) => row !== null);
  if (first?.moment) goToMoment(first.moment);
  openView(data.files.length ? data.firstView : "listing");
  select(first?.row ?? recorded?.loops[0] ?? Math.max(rows.findIndex((row) => row.op && row.uses.length), 0));
  if (window === window.top) byId(state.view).focus({ preventScroll: true });
}
