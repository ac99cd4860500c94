// A trial's artifacts. None is ever given to the browser as a document: SVG and HTML are shown as their text, and a
// picture's pixels are drawn on a canvas. So the page's policy need not admit images.

const ARTIFACTS_MAX = 100; // that a row lists

const artifactTexts = ({artifacts}) => artifacts.map(({name, text}) => [name, text ?? '']);

async function drawPicture(trial, {name, place}) {
  const element = byId(`picture-${trial.id}-${place}`);
  if (!element) return aside('The page had no room for this picture.');
  try {
    const picture = await createImageBitmap(new Blob([Uint8Array.fromBase64(element.textContent)]));
    const canvas = html('canvas', {width: picture.width, height: picture.height, role: 'img', 'aria-label': name});
    canvas.getContext('bitmaprenderer').transferFromImageBitmap(picture);
    return canvas;
  } catch {
    return aside('This picture is damaged, or too large to draw.');
  }
}

async function artifactItem(trial, artifact) {
  const {name, size, text, shortened} = artifact;
  return html('figure', {},
    html('figcaption', {}, said('code', name), html('span', {class: 'quiet'}, ` · ${bytes(size)}`)),
    artifact.artifact === 'picture' ? await drawPicture(trial, artifact) : text ? said('pre', text) : null,
    shortened && aside('Shortened to fit the page.'));
}

async function artifactList(trial, {artifacts}) {
  return artifacts.length > 0 && [
    await Promise.all(artifacts.map(artifact => artifactItem(trial, artifact))),
    aside('The files are in ', html('code', {}, `DIR/trials/${trial.id}/`), '.',
      artifacts.length >= ARTIFACTS_MAX && ` Only the first ${ARTIFACTS_MAX} are shown.`),
  ];
}
