// What a trial changed, and which of those changes the verifier did not get.

const HELD_BACK_MAX = 20; // that a row lists

// Each line that is shown, with its class.
function diffLines({files}) {
  let inHunk = false;
  return (files.get('diff')?.text ?? '').split('\n').filter(Boolean).flatMap(line => {
    inHunk = line.startsWith('@@') || (inHunk && !line.startsWith('diff '));
    if (!inHunk && /^(index|---|\+\+\+) /.test(line)) return [];
    return [[line, inHunk ? {'+': 'added', '-': 'removed', '@': 'place'}[line[0]] : 'file']];
  });
}

const heldBack = row => asList(row.ignored_changes).map(asText);
const heldBackTexts = row => heldBack(row).map((path, place) =>
  row.ignored_reasons?.[place] ? `${path}: ${asText(row.ignored_reasons[place])}` : path);
const diffTexts = details => [heldBackTexts(details.row), diffLines(details).map(([line]) => line), details.left_out];

function heldBackList(row) {
  const texts = heldBackTexts(row);
  return texts.length > 0 && [
    note('The verifier did not get these changes, so the grade does not count them.',
      texts.length >= HELD_BACK_MAX && ` Only the first ${HELD_BACK_MAX} are recorded.`),
    html('ul', {}, texts.map(text => said('li', text))),
  ];
}

function diffView(details) {
  const {row, files, left_out: leftOut, left_out_count: leftOutCount, ignored_count: ignoredCount} = details;
  const isHeldBack = line => line.startsWith('diff ') && heldBack(row).some(path => line.endsWith(` b/${path}`));
  const lines = diffLines(details).map(([line, kind]) => said('span', line, isHeldBack(line) ? 'file held' : kind));
  return [
    lines.length ? html('pre', {class: 'diff'}, lines) :
      !files.get('diff').size && !leftOutCount && !ignoredCount && aside('No files changed.'),
    leftOutCount > 0 &&
      note(`${counted(leftOutCount, 'changed file')} left out for size: `, said('span', leftOut.join(', '))),
    ignoredCount > 0 && note(`${counted(ignoredCount, 'changed file')} left out, as git ignores them`),
  ];
}
