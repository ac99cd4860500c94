// The viewer, which follows the address (#t07, #t07:3 for a step, #t07,t12 for two), and the keys.

const BESIDE_CHOICES = 300;
const viewer = byId('viewer');
let opened = [];

// Moves within the viewer add nothing to the browser's history, so that Back closes it.
function go(...shown) {
  if (shown[0]) location.replace(`#${shown.filter(Boolean).map(trial => trial.id)}`);
}

const neighbour = offset => matching[matching.indexOf(opened[0]) + offset];
const siblings = trial => trial.task.trials.filter(other => other !== trial);

// The best trial to compare with is one of another arm that had the other outcome.
function toggleBeside() {
  const [first, second] = opened;
  const worth = other => 2 * (other.status !== first.status && other.status !== 'error') +
    (other.arm !== first.arm);
  go(first, !second && siblings(first).sort((a, b) => worth(b) - worth(a))[0]);
}

function showChoices() {
  const [first, second] = opened;
  const choices = new Set([...siblings(first).slice(0, BESIDE_CHOICES), second ?? []].flat());
  fill(byId('beside'),
    html('option', {value: ''}, second ? 'One trial only' : 'Side by side with…'),
    [...choices].map(({id, arm, repeat, status}) =>
      html('option', {value: id}, `${arms[arm].label}, repeat ${repeat}: ${status}`)));
  byId('beside').value = second?.id ?? '';
  byId('previous').disabled = !neighbour(-1);
  byId('next').disabled = !neighbour(1);
}

function followAddress() {
  const [ids, step] = location.hash.slice(1).split(':');
  const last = opened[0];
  opened = ids.split(',').slice(0, 2).map(id => trialsById.get(id)).filter(Boolean);
  if (!opened.length) {
    viewer.close();
    if (document.activeElement.closest('#grid'))
      focusChip(byId('grid').querySelector(`[href="#${last?.id}"]`));
    return;
  }
  fill(byId('panes'), opened.map((trial, place) => trialPane(trial, place ? 0 : Number(step))));
  viewer.classList.toggle('wide', opened.length > 1);
  showChoices();
  if (!viewer.open) viewer.showModal();
  byId('panes').firstChild.focus();
  viewer.querySelector('.wanted')?.scrollIntoView({block: 'center'});
}

// No element has this id, so the page stays where it is.
function closeViewer(event) {
  event.preventDefault();
  location.replace('#closed');
}

function pressKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches('input, select')) return;
  const action = (viewer.open ?
    {j: () => go(neighbour(1)), k: () => go(neighbour(-1)), c: toggleBeside} :
    {'/': () => byId('search').focus()})[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

function startTheme() {
  const dark = matchMedia('(prefers-color-scheme: dark)'), classes = document.documentElement.classList;
  classes.toggle('dark', dark.matches);
  dark.addEventListener('change', () => classes.toggle('dark', dark.matches));
  byId('theme').addEventListener('click', () => classes.toggle('dark'));
}

startTheme();
showOverview();
startGrid();
byId('previous').addEventListener('click', () => go(neighbour(-1)));
byId('next').addEventListener('click', () => go(neighbour(1)));
byId('beside').addEventListener('change', event => go(opened[0], trialsById.get(event.target.value)));
byId('close').addEventListener('click', closeViewer);
viewer.addEventListener('cancel', closeViewer);
document.addEventListener('keydown', pressKey);
addEventListener('hashchange', followAddress);

// The trials' details come after this script, so that the overview need not wait for them.
document.addEventListener('DOMContentLoaded', () => {
  for (const trial of trials) trial.searchText = null;
  if (byId('search').value) showGrid();
  followAddress();
});
