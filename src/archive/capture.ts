import type { PackInput } from "../repository/write/chunk_stream.ts";
import { compareWithHashcache } from "./hashcache/compare_with_hashcache.ts";
import { confirmFingerprints } from "./hashcache/confirm_fingerprints.ts";
import type { Pass } from "./pass.ts";
import { commandOutput } from "./read/command_output.ts";
import { hashSegments } from "./read/hash_segments.ts";
import { readLargeFiles } from "./read/read_large_files.ts";
import { readSmallFiles } from "./read/read_small_files.ts";
import { buildListings } from "./tree/build_listings.ts";
import { keepPrevious } from "./tree/keep_previous.ts";
import { markLost } from "./tree/mark_lost.ts";
import { TreeBuilder } from "./tree/tree_builder.ts";
import { runAhead } from "./walk/run_ahead.ts";
import { walk } from "./walk/walk.ts";

/** Hands `store` every chunk that was read and every listing, and leaves the tree's root in `pass.root`. */
export async function capture(
  pass: Pass,
  store: (chunks: ReadableStream<PackInput>) => Promise<void>,
): Promise<void> {
  const { source } = pass.options;
  const tree = new TreeBuilder(pass);
  const contents = source.kind === "command" ? commandOutput(pass, source) : walk(pass, source.path)
    .pipeThrough(compareWithHashcache(pass))
    .pipeThrough(runAhead(pass))
    .pipeThrough(confirmFingerprints(pass))
    .pipeThrough(readSmallFiles(pass))
    .pipeThrough(readLargeFiles(pass));
  try {
    await store(
      contents
        .pipeThrough(hashSegments(pass))
        .pipeThrough(keepPrevious(pass))
        .pipeThrough(markLost(pass))
        .pipeThrough(buildListings(pass, tree)),
    );
  } finally {
    tree.saveHashcache();
  }
}
