import type { TreeReader } from "../../repository/tree/tree_reader.ts";
import type { Member } from "./members.ts";
import { BLOCK, type Regions } from "./pax.ts";

/** The part of a hole that the stream can skip: tar wants a sparse file's regions in whole blocks. */
export function skippable(offset: number, length: number): { start: number; length: number } {
  const start = Math.ceil(offset / BLOCK) * BLOCK;
  return { start, length: Math.max(0, Math.floor((offset + length) / BLOCK) * BLOCK - start) };
}

/** Undefined for a file with nothing to skip. */
export async function regionsOf(trees: TreeReader, member: Member): Promise<Regions | undefined> {
  if (!member.content?.depth) return undefined;
  const regions: [number, number][] = [];
  let offset = 0;
  let dataStart = 0;
  for await (const pieces of trees.pieces(member)) {
    for (const { id, length } of pieces) {
      const hole = skippable(offset, id ? 0 : length);
      offset += length;
      if (hole.length === 0) continue;
      if (hole.start > dataStart) regions.push([dataStart, hole.start - dataStart]);
      dataStart = hole.start + hole.length;
    }
  }
  return dataStart === 0 ? undefined : [...regions, [dataStart, offset - dataStart]];
}
