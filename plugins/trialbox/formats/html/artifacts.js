// A trial's artifacts. None is ever given to the browser as a document: SVG and HTML are shown as their text, and a
// picture's pixels are drawn on a canvas. So the page's policy need not admit images.

const artifactTexts = ({artifacts}) => artifacts.map(({name, text}) => [name, text ?? '']);

// The decoded picture, or the reason why there is none.
async function readPicture(trial, {place}) {
  const element = byId(`picture-${trial.id}-${place}`);
  if (!element) return 'The page had no room for this picture.';
  try {
    return await createImageBitmap(new Blob([Uint8Array.fromBase64(element.textContent)]));
  } catch {
    return 'This picture is damaged.';
  }
}

async function drawPicture(trial, artifact) {
  const picture = await readPicture(trial, artifact);
  if (typeof picture === 'string') return aside(picture);
  const canvas = html('canvas', {width: picture.width, height: picture.height, role: 'img', 'aria-label': artifact.name});
  canvas.getContext('bitmaprenderer').transferFromImageBitmap(picture);
  return canvas;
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
    aside('The files are in ', html('code', {}, `DIR/trials/${trial.id}/`), '.'),
  ];
}
