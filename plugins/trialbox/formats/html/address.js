// What the reader is looking at, which the address holds: #t07:3?search=tax&status=failed. All else follows `view`.

const NO_FILTERS = {search: '', status: '', arm: '', friction: '', disagree: ''};

// `place` is a section's id, a trial (t07), its step (t07:3), or two trials (t07,t12).
let view = readAddress();

function readAddress() {
  const [, place, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const given = new URLSearchParams(query);
  return {place, ...Object.fromEntries(Object.keys(NO_FILTERS).map(name => [name, given.get(name) ?? '']))};
}

function addressOf({place, ...filters}) {
  const query = String(new URLSearchParams(Object.entries(filters).filter(([, value]) => value)));
  return `#${place}${query && `?${query}`}`;
}

const filtersOf = someView => addressOf({...someView, place: ''});

// A new entry in the browser's history remembers its `cause`. With no cause, the present entry is changed.
function changeView(changes, cause) {
  view = {...view, ...changes};
  showView();
  if (addressOf(view) === addressOf(readAddress())) return;
  if (cause) history.pushState(cause, '', addressOf(view));
  else history.replaceState(history.state, '', addressOf(view));
}

// Opening a trial made an entry, and closing it takes that back, so Back never stops at a closed trial.
function leaveTrial() {
  if (history.state !== 'opened') return changeView({place: ''});
  view = {...view, place: ''};
  showView();
  history.back();
}

// A click with a modifier key is the browser's, which opens the address in a new tab.
function link(changes, cause, attributes, ...children) {
  function click(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    changeView(changes, cause);
  }
  return html('a', {href: addressOf({...view, ...changes}), click, ...attributes}, children);
}

const trialLink = (place, attributes, ...children) => link({place}, 'opened', attributes, children);
