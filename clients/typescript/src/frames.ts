export interface Frame {
  id?: string;
  event?: string;
  data?: string;
}

/**
 * Server-sent events as Remit writes them. The usual parsers drop a frame that has no data, but
 * its id is where a broken stream must resume, and its coming shows that the server is alive.
 */
export async function* framesIn(body: ReadableStream<Uint8Array>): AsyncGenerator<Frame> {
  let rest = "";
  for await (const chunk of body.pipeThrough(new TextDecoderStream())) {
    const whole = (rest + chunk).split("\n\n");
    rest = whole.pop()!;
    for (const text of whole) {
      const fields = [...text.matchAll(/^(id|event|data): ([^\n]*)/gm)];
      yield Object.fromEntries(fields.map(([, name, value]) => [name, value]));
    }
  }
}
