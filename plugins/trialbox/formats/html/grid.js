// The grid of tasks and arms, with its search, filters and arrow keys.

const CHIPS_A_PAGE = 1500;
const CHIPS_A_CELL = 60;
const SYMBOLS = {passed: '✓', failed: '✕', error: '!', ungraded: '–'};
const FILTERS = ['search', 'status', 'arm', 'friction-kind', 'disagree'];

let matching = []; // the trials that the filters keep, in the grid's order
let hiddenRows = [];

function stringsIn(value) {
  if (typeof value === 'string') return [value];
  return value && typeof value === 'object' ? Object.values(value).flatMap(stringsIn) : [];
}

// Built at the first search, since it means parsing every trial's details.
function searchTextOf(trial) {
  trial.searchText ??= stringsIn([
    trial.id, trial.task.id, trial.task.tags, arms[trial.arm].label,
    trial.friction.map(kind => frictionTexts[kind]), detailsOf(trial),
  ]).join('\n').toLowerCase();
  return trial.searchText;
}

function armsDisagree(task) {
  const tallies = new Map();
  for (const {arm, status} of task.trials) {
    if (status !== 'passed' && status !== 'failed') continue;
    const [passed, graded] = tallies.get(arm) ?? [0, 0];
    tallies.set(arm, [passed + (status === 'passed'), graded + 1]);
  }
  return new Set([...tallies.values()].map(([passed, graded]) => passed / graded)).size > 1;
}

function readFilter() {
  const [search, status, arm, kind] = FILTERS.map(id => byId(id).value);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  return trial => (!status || trial.status === status || (status === 'suspect' && trial.suspect)) &&
    (!arm || trial.arm === Number(arm)) &&
    (!kind || (kind === 'any' ? trial.friction.length : trial.friction.includes(Number(kind)))) &&
    words.every(word => searchTextOf(trial).includes(word));
}

function chip(trial) {
  const rough = trial.friction.length > 0;
  const title = `${trial.id}: ${trial.status}${trial.suspect ? ', suspect' : ''}${rough ? ', with friction' : ''}`;
  return html('a', {
    class: `chip ${trial.status}${rough ? ' rough' : ''}`,
    href: `#${trial.id}`, title, 'aria-label': title, tabindex: -1,
  }, trial.suspect ? '?' : SYMBOLS[trial.status]);
}

function fillCell(cell, cellTrials, shown) {
  const rest = cellTrials.length - shown;
  return fill(cell, cellTrials.slice(0, shown).map(chip), rest > 0 && html('button',
    {type: 'button', click: () => fillCell(cell, cellTrials, shown * 10)}, `+${count(rest)}`));
}

function shownArms() {
  return byId('arm').value ? [Number(byId('arm').value)] : [...arms.keys()];
}

function gridRow(rowTrials) {
  const byArm = new Map(shownArms().map(arm => [arm, []]));
  for (const trial of rowTrials) byArm.get(trial.arm).push(trial);
  return html('tr', {},
    html('th', {scope: 'row'}, rowTrials[0].task.id),
    [...byArm.values()].map(cellTrials => fillCell(html('td', {}), cellTrials, CHIPS_A_CELL)));
}

function showMoreRows() {
  const pageRows = Math.ceil(CHIPS_A_PAGE / Math.max(hiddenRows[0]?.length ?? 0, arms.length, 15));
  byId('grid').tBodies[0].append(...hiddenRows.splice(0, pageRows).map(gridRow));
  byId('more').hidden = !hiddenRows.length;
}

function showGrid() {
  const keeps = readFilter();
  hiddenRows = (byId('disagree').checked ? tasks.filter(armsDisagree) : tasks)
    .map(task => task.trials.filter(keeps).sort((a, b) => a.arm - b.arm))
    .filter(row => row.length);
  matching = hiddenRows.flat();
  fill(byId('matches'), `${counted(matching.length, 'trial')} on ${counted(hiddenRows.length, 'task')}`);
  fill(byId('grid'),
    html('thead', {}, html('tr', {},
      html('th', {}, 'Task'), shownArms().map(arm => html('th', {scope: 'col'}, armName(arm))))),
    html('tbody', {}));
  showMoreRows();
  byId('grid').querySelector('.chip')?.setAttribute('tabindex', 0);
}

function showOnlyFriction(kind) {
  for (const id of FILTERS) Object.assign(byId(id), {value: '', checked: false});
  byId('friction-kind').value = kind;
  showGrid();
}

// The grid is one stop for the Tab key: the chip that had the focus last.
function focusChip(target) {
  if (!target) return;
  byId('grid').querySelector('[tabindex="0"]')?.setAttribute('tabindex', -1);
  target.setAttribute('tabindex', 0);
  target.focus();
}

function chipAboveOrBelow(from, direction) {
  const cell = from.parentElement, place = [...cell.children].indexOf(from);
  for (let row = cell.parentElement[direction]; row; row = row[direction]) {
    const chips = row.cells[cell.cellIndex].querySelectorAll('.chip');
    if (chips.length) return chips[Math.min(place, chips.length - 1)];
  }
  return null;
}

function moveInGrid(event) {
  const chips = [...byId('grid').querySelectorAll('.chip')], place = chips.indexOf(event.target);
  const move = {
    ArrowLeft: () => chips[place - 1],
    ArrowRight: () => chips[place + 1],
    ArrowUp: () => chipAboveOrBelow(event.target, 'previousElementSibling'),
    ArrowDown: () => chipAboveOrBelow(event.target, 'nextElementSibling'),
  }[event.key];
  if (!move || place < 0 || event.altKey || event.metaKey) return;
  event.preventDefault();
  focusChip(move());
}

function startGrid() {
  byId('arm').append(...arms.map(({label}, arm) => html('option', {value: arm}, label)));
  fill(byId('legend'),
    Object.entries(SYMBOLS).map(([status, symbol]) =>
      [html('span', {class: `chip ${status}`}, symbol), status]),
    trials.some(trial => trial.suspect) && [html('span', {class: 'chip passed'}, '?'), 'suspect'],
    html('span', {class: 'chip ungraded rough'}, '\u00a0'), 'friction');
  for (const id of FILTERS) byId(id).addEventListener(id === 'search' ? 'input' : 'change', showGrid);
  byId('search').addEventListener('keydown', event => {
    if (event.key !== 'Enter') return;
    event.preventDefault();
    focusChip(byId('grid').querySelector('.chip'));
  });
  byId('more').addEventListener('click', showMoreRows);
  byId('grid').addEventListener('keydown', moveInGrid);
  showGrid();
}
