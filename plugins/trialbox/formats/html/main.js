// Starts the page, and keeps it in step with the view and the keys.

let shownFilters, shownPlace;

function showView() {
  if (filtersOf(view) !== shownFilters) {
    showFilters();
    shownFilters = filtersOf(view);
    gridShown = showGrid();
  }
  if (view.place !== shownPlace) {
    shownPlace = view.place;
    showViewer();
  }
}

// The browser would follow a section's link to an address without the filters.
function goToSection(id) {
  changeView({place: id}, 'moved');
  byId(id).tabIndex = -1;
  byId(id).focus({preventScroll: true});
  byId(id).scrollIntoView();
}

function startSectionLinks() {
  for (const anchor of document.querySelectorAll('body > header nav a')) {
    const id = anchor.hash.slice(1);
    anchor.hidden = byId(id)?.hidden ?? true;
    anchor.addEventListener('click', event => {
      event.preventDefault();
      goToSection(id);
    });
  }
}

function pressKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches('[type="search"], select')) return;
  const action = (opened.length ? VIEWER_KEYS : {'/': () => byId('search').focus()})[event.key];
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
showBranch();
startSectionLinks();
startFilters();
startGrid();
startViewer();
showView();
document.addEventListener('keydown', pressKey);
addEventListener('popstate', () => {
  view = readAddress();
  showView();
});

// An address with filters, from a link or a bookmark, is about the grid. After a reload the browser keeps its place.
if (shownFilters !== '#' && performance.getEntriesByType('navigation')[0]?.type === 'navigate')
  gridShown.then(() => byId('trials').scrollIntoView());
