// The dialog that shows one trial, or two side by side.

const BESIDE_CHOICES = 300;
const HIT_PLACE = 0.3; // how far down its pane a hit is put
const viewer = byId('viewer');
let opened = [];
let hits = [], currentHit = 0;

// Moves within the viewer add nothing to the browser's history, so that Back closes it.
function go(...shown) {
  if (shown[0]) changeView({place: shown.filter(Boolean).map(trial => trial.id).join()});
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

// A button that is really disabled would lose the keyboard's focus.
function showChoices() {
  const [first, second] = opened;
  const choices = new Set([...siblings(first).slice(0, BESIDE_CHOICES), second ?? []].flat());
  fill(byId('beside'),
    html('option', {value: ''}, second ? 'One trial only' : 'Side by side with…'),
    [...choices].map(({id, arm, repeat, status}) =>
      html('option', {value: id}, `${id}, ${status}: ${arms[arm].label}, repeat ${repeat}`)));
  byId('beside').value = second?.id ?? '';
  byId('previous').ariaDisabled = !neighbour(-1);
  byId('next').ariaDisabled = !neighbour(1);
}

function moveToHit(offset) {
  if (!hits.length) return;
  hits[currentHit].classList.remove('current');
  currentHit = (currentHit + offset + hits.length) % hits.length;
  hits[currentHit].classList.add('current');
  scrollInPane(hits[currentHit], HIT_PLACE);
  fill(byId('hit-count'), `${count(currentHit + 1)} of ${count(hits.length)}${hits.length < MARKS_MAX ? '' : '+'}`);
}

// A step that the address names goes before a hit, and a hit in the contents before one in the header.
function showPanes(panes) {
  const onControl = document.activeElement.closest('.bar');
  fill(byId('panes'), panes);
  viewer.classList.toggle('wide', panes.length > 1);
  if (!viewer.open) viewer.showModal();
  hits = panes.flatMap(pane => markHits(pane, view.search));
  currentHit = Math.max(hits.findIndex(hit => hit.closest('.contents')), 0);
  byId('hits').hidden = !hits.length;
  moveToHit(0);
  const wanted = viewer.querySelector('.wanted');
  if (wanted) scrollInPane(wanted);
  if (!onControl) viewer.querySelector('.contents').focus();
}

// From a link outside the grid, such as one to friction, the browser gives the focus back to that link.
function closeViewer(last) {
  viewer.close();
  fill(byId('panes'));
  if (!document.activeElement.closest('#friction, #branch, #tables')) focusTrial(last);
}

async function showViewer() {
  const [ids, step] = view.place.split(':'), last = opened[0];
  const wanted = ids.split(',').slice(0, 2).map(id => trialsById.get(id)).filter(Boolean);
  opened = wanted;
  if (!wanted.length) return last && closeViewer(last);
  showChoices();
  const panes = await Promise.all(wanted.map((trial, place) => trialPane(trial, place ? null : Number(step))));
  if (opened === wanted) showPanes(panes);
}

const VIEWER_KEYS = {
  j: () => go(neighbour(1)), k: () => go(neighbour(-1)), c: toggleBeside, n: () => moveToHit(1), N: () => moveToHit(-1),
};

function startViewer() {
  const {j, k, n, N} = VIEWER_KEYS;
  const actions = {next: j, previous: k, 'next-hit': n, 'previous-hit': N, close: leaveTrial};
  for (const [id, action] of Object.entries(actions)) byId(id).addEventListener('click', action);
  byId('beside').addEventListener('change', event => go(opened[0], trialsById.get(event.target.value)));
  viewer.addEventListener('cancel', leaveTrial);
}
