import { DamageError } from "../../base/errors.ts";
import type { RelativePath } from "../../files/names.ts";
import { type Snapshot, withUsableMode } from "../../format/snapshot.ts";
import type { Repository } from "../../repository/repository.ts";
import type { TreeReader, Visit } from "../../repository/tree/tree_reader.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import { type ByteStream, type Portion, readContent, zeros } from "../read_content.ts";
import { type Member, TarMembers } from "./members.ts";
import { brokenEnding, END_OF_ARCHIVE, memberHeader, paddingAfter } from "./pax.ts";
import { regionsOf, skippable } from "./sparse_regions.ts";

interface ExportOptions {
  signal: AbortSignal;
  snapshot: Snapshot;
  /** Told of each member as it starts. */
  onMember(member: Visit): void;
  /** Told of a file that is left out, or a folder that is not whole. */
  onLeftOut(path: RelativePath, reason: string): void;
}

/** Never completes a member with anything but its own verified bytes, nor a stream that has failed. */
async function* tarBytes(
  trees: TreeReader,
  members: TarMembers,
  portions: AsyncIterable<Portion<Member>>,
  { snapshot, onMember, onLeftOut }: ExportOptions,
): AsyncGenerator<Uint8Array> {
  let open: Member | undefined;
  let offset = 0;
  try {
    for await (const { file, first, parts, damage } of portions) {
      const problem = damage ?? members.brokenLink(file);
      if (first && problem) {
        members.leaveOut(file, problem);
        onLeftOut(file.path, problem);
      } else if (first) {
        const regions = await regionsOf(trees, file);
        onMember(file);
        open = file;
        offset = 0;
        yield memberHeader(file.path, withUsableMode(snapshot, file.entry), { sameAs: file.sameAs, regions });
      }
      if (!open) continue;
      if (problem) {
        throw new DamageError(
          `Cannot export ${file.path}: ${problem} The tar stream stops inside this file. ` +
            "`firn restore` brings back all the others.",
        );
      }
      for (const part of parts) {
        if (typeof part === "number") yield* zeros(part - skippable(offset, part).length);
        else yield part;
        offset += typeof part === "number" ? part : part.length;
      }
      if (offset < file.size) continue;
      open = undefined;
      yield paddingAfter(file.size);
    }
  } catch (error) {
    if (!open) yield brokenEnding();
    throw error;
  }
  yield END_OF_ARCHIVE;
}

/** `start` and all below it, under their paths in the snapshot. Resolves once their content is online. */
export async function exportTar(
  repository: Repository,
  retrieval: Retrieval,
  start: Visit,
  options: ExportOptions,
): Promise<ByteStream> {
  const { trees, local } = repository;
  const members = new TarMembers(local);
  let pricing = true;
  async function* walk(): AsyncGenerator<Member[]> {
    const onDamage = ({ path }: Visit, { message }: DamageError): void => {
      if (!pricing) options.onLeftOut(path, message);
    };
    for await (const visits of trees.walk(start, { onDamage })) yield members.of(visits);
  }
  const { portions, finish } = await readContent(repository, retrieval, walk, options.signal);
  pricing = false;
  return { bytes: tarBytes(trees, members, portions, options), finish };
}
