// Reads the trials' records, which details.lua and record.lua wrote.

// A record is deflate blocks of which none is the last, so any number of them and this empty last block are a stream.
const LAST_BLOCK = new Uint8Array([3, 0]);

const recordOf = trial => byId(`record-${trial.id}`);

function parseStep(line) {
  try {
    return JSON.parse(line) ?? {text: line};
  } catch {
    return {text: line};
  }
}

function parseRecord(line) {
  const {parts, ...details} = JSON.parse(line);
  const files = new Map(parts.filter(part => !part.artifact).map(part => [part.name, part]));
  return {
    ...details,
    files,
    steps: (files.get('steps.jsonl')?.text ?? '').split('\n').filter(Boolean).map(parseStep),
    artifacts: parts.map((part, place) => ({...part, place})).filter(part => part.artifact),
    shortened: parts.some(part => part.shortened),
  };
}

// A Blob would join them too, but by way of another of the browser's processes.
function joinBytes(pieces) {
  const joined = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
  let place = 0;
  for (const piece of pieces) {
    joined.set(piece, place);
    place += piece.length;
  }
  return joined;
}

// The details of trials that have a record.
async function readDetails(someTrials) {
  const blocks = someTrials.map(trial => Uint8Array.fromBase64(recordOf(trial).textContent));
  const packed = new Response(joinBytes([...blocks, LAST_BLOCK]));
  const stream = packed.body.pipeThrough(new DecompressionStream('deflate-raw'));
  return (await new Response(stream).text()).split('\n').slice(0, -1).map(parseRecord);
}
