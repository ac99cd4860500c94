// The grid of tasks and arms, and the keyboard's place in it. Rows and chips are made only as they are needed.

const CHIPS_A_PAGE = 1500;
const CHIPS_A_CELL = 60;
const SYMBOLS = {passed: '✓', failed: '✕', error: '!', ungraded: '–'};

let matching = []; // the trials that the filters keep, in the grid's order
let rows = []; // the same, as a list for each task
let gridShown; // a promise, kept when the grid shows the view
let gridVersion = 0;

// A branch's repeats start from different steps, so their pooled rate would mean nothing.
const showsRates = trials.some(trial => trial.repeat > 1) && !hasCurve;
const shownArms = () => view.arm ? [Number(view.arm)] : [...arms.keys()];
const shownRows = () => byId('grid').tBodies[0].rows;
const cellOfRow = (row, arm) => row.filter(trial => trial.arm === arm);

function chip(trial, attributes) {
  const rough = trial.friction.length > 0;
  const title = `${trial.id}: ${trial.status}${trial.suspect ? ', suspect' : ''}${rough ? ', with friction' : ''}`;
  return trialLink(trial.id, {
    class: `chip ${trial.status}${rough ? ' rough' : ''}`, title, 'aria-label': title, ...attributes,
  }, trial.suspect ? '?' : SYMBOLS[trial.status]);
}

function fillCell(cell, cellTrials, shown) {
  const rest = cellTrials.length - shown, rate = cellTrials[0] && ratesOf(cellTrials[0].task).get(cellTrials[0].arm);
  return fill(cell,
    showsRates && cellTrials.length > 0 && html('span', {class: 'rate', title: 'Pass rate of all its repeats'},
      Number.isFinite(rate) ? percent(rate) : '–'),
    cellTrials.slice(0, shown).map(trial => chip(trial, {'data-trial': trial.id, tabindex: -1})),
    rest > 0 && html('button',
      {type: 'button', tabindex: -1, click: () => focusTrial(cellTrials[shown])}, `+${count(rest)}`));
}

function gridRow(row) {
  const {task} = row[0], cells = Map.groupBy(row, trial => trial.arm);
  return html('tr', {},
    tableCell('th', {scope: 'row'}, task.id),
    view.disagree !== '' && html('td', {class: 'gap'}, count(100 * gapOf(task))),
    shownArms().map(arm => fillCell(html('td', {}), cells.get(arm) ?? [], CHIPS_A_CELL)));
}

function showMoreRows() {
  const shown = shownRows().length;
  const pageRows = Math.ceil(CHIPS_A_PAGE / Math.max(rows[shown]?.length ?? 0, arms.length, 15));
  byId('grid').tBodies[0].append(...rows.slice(shown, shown + pageRows).map(gridRow));
  byId('more').hidden = shown + pageRows >= rows.length;
}

function fillGrid(kept) {
  matching = kept;
  rows = [...Map.groupBy(kept, trial => trial.task).values()];
  fill(byId('matches'), `${counted(matching.length, 'trial')} on ${counted(rows.length, 'task')}`,
    view.disagree && ', the largest gap first');
  fill(byId('grid'),
    html('thead', {}, html('tr', {},
      html('th', {}, 'Task'),
      view.disagree !== '' && html('th', {class: 'gap', title: 'Between the best arm and the worst, in points'}, 'Gap'),
      shownArms().map(arm => html('th', {scope: 'col'}, armName(arm))))),
    html('tbody', {}));
  showMoreRows();
  byId('grid').querySelector('.chip')?.setAttribute('tabindex', 0);
  if (opened.length) showChoices();
}

async function showGrid() {
  const version = ++gridVersion, isCurrent = () => version === gridVersion;
  try {
    const kept = await keptTrials(isCurrent);
    if (isCurrent()) fillGrid(kept);
  } catch (problem) {
    fillGrid([]);
    fill(byId('matches'), `The search failed, and the page may be cut short: ${problem.message}`);
  }
}

// The grid is one stop for the Tab key: the chip that had the focus last. Its row and chip are made if need be.
function focusTrial(trial) {
  const place = rows.findIndex(row => row[0].task === trial?.task);
  if (!rows[place]?.includes(trial)) return;
  while (shownRows().length <= place) showMoreRows();
  const cellTrials = cellOfRow(rows[place], trial.arm), columns = shownArms();
  const cell = [...shownRows()[place].cells].at(columns.indexOf(trial.arm) - columns.length);
  const find = () => cell.querySelector(`[data-trial="${trial.id}"]`);
  if (!find()) fillCell(cell, cellTrials, 10 * cellTrials.indexOf(trial));
  byId('grid').querySelector('[tabindex="0"]')?.setAttribute('tabindex', -1);
  find().setAttribute('tabindex', 0);
  find().focus();
}

// The trial at the same place in the nearest row above or below that has any of its arm.
function trialInColumn(trial, direction) {
  const from = rows.findIndex(row => row[0].task === trial.task);
  const place = cellOfRow(rows[from], trial.arm).indexOf(trial);
  for (let row = from + direction; rows[row]; row += direction) {
    const cell = cellOfRow(rows[row], trial.arm);
    if (cell.length) return cell[Math.min(place, cell.length - 1)];
  }
  return null;
}

function moveInGrid(event) {
  const trial = trialsById.get(event.target.dataset.trial);
  const move = {
    ArrowLeft: () => matching[matching.indexOf(trial) - 1],
    ArrowRight: () => matching[matching.indexOf(trial) + 1],
    ArrowUp: () => trialInColumn(trial, -1),
    ArrowDown: () => trialInColumn(trial, 1),
  }[event.key];
  if (!move || !trial || event.altKey || event.metaKey) return;
  event.preventDefault();
  focusTrial(move());
}

function startGrid() {
  const entry = (classes, symbol, name) => html('span', {}, html('span', {class: `chip ${classes}`}, symbol), name);
  fill(byId('legend'),
    Object.entries(SYMBOLS).map(([status, symbol]) => entry(status, symbol, status)),
    trials.some(trial => trial.suspect) && entry('passed', '?', 'suspect'),
    entry('ungraded rough', '\u00a0', 'friction'));
  byId('more').addEventListener('click', () => focusTrial(rows[shownRows().length][0]));
  byId('grid').addEventListener('keydown', moveInGrid);
}
