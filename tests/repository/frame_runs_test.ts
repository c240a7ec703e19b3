import assert from "node:assert/strict";
import { frameRuns } from "../../src/repository/read/frame_runs.ts";

const MiB = 2 ** 20;

/** The length in MiB of each run, for frames of 1 MiB at these offsets. */
function runLengths(offsets, plainLength, store = { directory: "/backups" }) {
  const frames = offsets.map((at) => ({ offset: at * MiB, length: MiB, plainLength }));
  const runs = [...frameRuns(frames, store)];
  assert.deepEqual(runs.flatMap((run) => run.frames), frames);
  return runs.map(({ range }) => range.length / MiB);
}

Deno.test("a run holds 4 MiB of compressed frames or 8 MiB of plain local ones, and never spans a gap", () => {
  const adjacent = Array.from({ length: 18 }, (_, at) => at);
  assert.deepEqual(runLengths(adjacent, 4 * MiB), [4, 4, 4, 4, 2]);
  assert.deepEqual(runLengths(adjacent, MiB), [8, 8, 2]);
  assert.deepEqual(runLengths(adjacent, MiB, {}), [4, 4, 4, 4, 2]);
  assert.deepEqual(runLengths([0, 1, 3, 4, 5], MiB), [2, 3]);
});
