// The controls above the grid, and which trials they keep.

const TYPING_PAUSE = 150; // milliseconds
const PROGRESS_PAUSE = 200; // between changes of a search's progress, for each of which the page is drawn
const form = byId('filters');
let typing;

// The share of a cell's graded trials that passed, whatever the filters. NaN if none was graded.
function rateOf(cellTrials) {
  const having = status => cellTrials.filter(trial => trial.status === status).length;
  return having('passed') / (having('passed') + having('failed'));
}

function ratesOf(task) {
  task.rates ??= new Map([...Map.groupBy(task.trials, trial => trial.arm)].map(([arm, cell]) => [arm, rateOf(cell)]));
  return task.rates;
}

// Between the arm that did best on a task and the one that did worst.
function gapOf(task) {
  const rates = [...ratesOf(task).values()].filter(Number.isFinite);
  return Math.max(0, Math.max(...rates) - Math.min(...rates));
}

function passesFilters(trial) {
  const {status, arm, friction} = view;
  return (!status || trial.status === status || (status === 'suspect' && trial.suspect)) &&
    (!arm || trial.arm === Number(arm)) &&
    (!friction || (friction === 'any' ? trial.friction.length : trial.friction.includes(Number(friction))));
}

function tasksByGap() {
  return tasks.map(task => ({task, gap: gapOf(task)})).filter(({gap}) => gap > 0)
    .sort((a, b) => b.gap - a.gap).map(({task}) => task);
}

// A search must not pass for complete if the page lacks text that might have matched.
function showUnsearched(missed) {
  const absent = missed.filter(trial => !recordOf(trial)).length;
  const shortened = missed.filter(trial => trial.whole === false).length;
  byId('unsearched').hidden = !absent && !shortened;
  fill(byId('unsearched'), 'There may be more. To fit the page, ',
    [shortened && `${counted(shortened, 'other trial')} could be searched only in part`,
      absent && `${counted(absent, 'other trial')} only by name and friction`].filter(Boolean).join(', and '),
    '. Make the report with a larger ', html('code', {}, '--detail'), ' or on fewer tasks.');
}

// The trials that the view keeps, in the grid's order. A search ends early once `isCurrent` is false.
async function keptTrials(isCurrent) {
  const kept = (view.disagree ? tasksByGap() : tasks)
    .flatMap(task => task.trials.filter(passesFilters).sort((a, b) => a.arm - b.arm));
  showUnsearched([]);
  if (!view.search.trim()) return kept;
  let shownAt = -Infinity;
  const found = await findTrials(kept, view.search, done => {
    if (isCurrent() && performance.now() - shownAt > PROGRESS_PAUSE) {
      shownAt = performance.now();
      fill(byId('matches'), `Searching… ${percent(done)}`);
    }
    return isCurrent();
  });
  if (isCurrent()) showUnsearched(kept.filter(trial => !found.has(trial)));
  return kept.filter(trial => found.has(trial));
}

// An address may name an arm or a status that this page lacks. Such a filter is dropped.
function showFilters() {
  clearTimeout(typing);
  for (const name of Object.keys(NO_FILTERS)) {
    const control = form.elements[name];
    if (control.type === 'checkbox') control.checked = Boolean(view[name]);
    else if (control.value !== view[name]) control.value = view[name];
    if (control.selectedIndex < 0) view[name] = control.value = '';
  }
}

// All that is typed in one go is one entry in the browser's history.
function takeFilters(cause) {
  clearTimeout(typing);
  const filters = {...NO_FILTERS, ...Object.fromEntries(new FormData(form))};
  changeView(filters, cause === 'typed' && history.state === 'typed' && filters.search ? null : cause);
}

function startFilters() {
  byId('arm').append(...arms.map(({label}, arm) => html('option', {value: arm}, label)));
  byId('friction-kind').append(...summary.friction.map(({text}) =>
    html('option', {value: frictionTexts.indexOf(text)}, text)));
  form.addEventListener('input', event => {
    clearTimeout(typing);
    if (event.target.name === 'search') typing = setTimeout(takeFilters, TYPING_PAUSE, 'typed');
    else takeFilters('filtered');
  });
  form.addEventListener('keydown', async event => {
    if (event.key !== 'Enter' || event.target.type === 'select-one' || event.isComposing) return;
    event.preventDefault();
    takeFilters('typed');
    await gridShown;
    focusTrial(matching[0]);
  });
}
