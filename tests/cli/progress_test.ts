import assert from "node:assert/strict";
import { uploadSoFar } from "../../src/api/job.ts";
import { ProgressMeter } from "../../src/cli/terminal/progress.ts";
import { Traffic } from "../../src/store/net/pacing.ts";
import { MiB } from "../../src/base/buffers.ts";

/** The line after `seconds` of archiving 100 MiB. `at` gives the MiB that are read, due and uploaded. */
function archiving(seconds, at, width = Infinity) {
  const [meter, traffic] = [new ProgressMeter(), new Traffic({})];
  let line;
  for (let second = 0; second <= seconds; second++) {
    const [bytes, due, uploaded] = at(second).map((amount) => amount * MiB);
    [traffic.uploadDue, traffic.upload.moved] = [due, uploaded];
    const progress = { phase: "Archiving", files: 1, totalFiles: 2, bytes, totalBytes: 100 * MiB };
    line = meter.line({ ...progress, transfer: uploadSoFar(progress, traffic) }, second * 1000, width);
  }
  return line;
}

Deno.test("on a slow line the estimate follows the upload, and survives a narrow terminal", () => {
  const readAhead = (second) => [second && 90, second && 90, second * 4];
  assert.match(
    archiving(5, readAhead),
    /1 of 2 files, 90.0 MiB of 100 MiB, 20.0 MiB uploaded, 4.00 MiB\/s, ETA 20/,
  );
  assert.match(
    archiving(5, readAhead, 65),
    /^Archiving: 90.0 MiB of 100 MiB, 20.0 MiB uploaded, ETA 20\S* s$/,
  );
  assert.match(archiving(5, (second) => [second && 90, second && 45, second * 2]), /ETA 20/, "compressed");
});

Deno.test("reading that waits for the line does not stretch the estimate between two bursts", () => {
  const read = (second) => 16 + Math.floor(second / 8) * 16;
  const inBursts = (second) => [read(second), read(second), second * 2];
  assert.match(archiving(15, inBursts), /2.00 MiB\/s, ETA 35/);
});

Deno.test("on a slow disk the estimate follows the reading, whatever small blobs go up", () => {
  assert.match(
    archiving(5, (second) => [second * 4, 1, second * 0.0001]),
    /4.00 MiB\/s, .* uploaded, ETA 20/,
  );
});

Deno.test("a restore's estimate does not grow while its next blocks are on their way", () => {
  const meter = new ProgressMeter();
  const lines = Array.from({ length: 16 }, (_, second) => {
    const transfer = { verb: "downloaded", bytes: second * 4 * MiB, totalBytes: 100 * MiB };
    const bytes = (Math.floor(second / 8) * 32 + second / 10) * MiB;
    return meter.line({ phase: "Restoring", bytes, totalBytes: 100 * MiB, transfer }, second * 1000);
  });
  assert.match(lines[5], /20.0 MiB downloaded, 4.00 MiB\/s, ETA 20/);
  assert.match(lines[15], /ETA 10/);
});
