import { Writable } from "node:stream";

const newline = 0x0a;
/** A longer line is passed on in parts. */
const longestLineBytes = 1024 * 1024;

/** Passes on only whole lines, so that those of several ranks do not mix. A last line is given its end. */
export function wholeLinesTo(target: Writable): Writable {
  let unfinished = Buffer.alloc(0);
  let endsLine = true;
  const pass = (bytes: Buffer, done: () => void): void => {
    if (bytes.length === 0) return done();
    endsLine = bytes.at(-1) === newline;
    target.write(bytes, () => done());
  };
  return new Writable({
    write(chunk: Buffer, _encoding, done): void {
      const all = Buffer.concat([unfinished, chunk]);
      const whole = all.lastIndexOf(newline) + 1;
      const end = all.length - whole > longestLineBytes ? all.length : whole;
      unfinished = all.subarray(end);
      pass(all.subarray(0, end), done);
    },
    final(done): void {
      if (endsLine && unfinished.length === 0) done();
      else pass(Buffer.concat([unfinished, Buffer.of(newline)]), done);
    },
  });
}
