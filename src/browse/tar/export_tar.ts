// A tree as a tar stream, with its hard links and holes. pax.ts writes the headers.
import { DamageError } from "../../base/errors.ts";
import type { DiskMap, Scratch } from "../../base/scratch.ts";
import { type RelativePath, ROOT } from "../../files/names.ts";
import { linkedFileKey } from "../../format/entry.ts";
import { type Snapshot, withUsableMode } from "../../format/snapshot.ts";
import type { View } from "../../repository/repository.ts";
import type { TreeReader, Visit } from "../../repository/tree/tree_reader.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import { type ByteStream, type FileToRead, type Portion, readContent, zeros } from "../read_content.ts";
import { BLOCK, brokenEnding, END_OF_ARCHIVE, memberHeader, paddingAfter, type Regions } from "./pax.ts";

/** A path of the tar stream. Its size and content are those of the bytes that follow its header. */
interface Member extends Visit, FileToRead {
  /** The earlier member of which it is a hard link. */
  sameAs?: RelativePath;
}

/** Decides which name of a file carries its content. Asked again, it answers the same. */
class TarMembers {
  readonly #firstNames: DiskMap<RelativePath>;
  /** The reason for each first name that was left out. */
  readonly #leftOut: DiskMap<string>;

  constructor(scratch: Scratch) {
    this.#firstNames = scratch.map();
    this.#leftOut = scratch.map();
  }

  /** The root is no member, or unpacking would change the mode and owner of the folder that it happens in. */
  of(visits: readonly Visit[]): Member[] {
    return visits.filter(({ path }) => path !== ROOT).map((visit) => {
      const { kind, size, content, hardLink } = visit.entry;
      const first = hardLink && kind !== "directory" ? this.#firstName(visit) : visit.path;
      if (first !== visit.path) return { ...visit, size: 0, sameAs: first };
      return kind === "file" ? { ...visit, size, content } : { ...visit, size: 0 };
    });
  }

  leaveOut({ path, entry }: Member, reason: string): void {
    if (entry.hardLink) this.#leftOut.add(path, reason);
  }

  /** Why the member that this one links to was left out, if it was. */
  brokenLink({ sameAs }: Member): string | undefined {
    return sameAs && this.#leftOut.get(sameAs);
  }

  #firstName({ path, entry }: Visit): RelativePath {
    const file = linkedFileKey(entry);
    return this.#firstNames.add(file, path) ? path : this.#firstNames.get(file)!;
  }
}

/** The part of a hole that the stream can skip: tar wants a sparse file's regions in whole blocks. */
function skippable(offset: number, length: number): { start: number; length: number } {
  const start = Math.ceil(offset / BLOCK) * BLOCK;
  return { start, length: Math.max(0, Math.floor((offset + length) / BLOCK) * BLOCK - start) };
}

/** Undefined for a file with nothing to skip. */
async function regionsOf(trees: TreeReader, member: Member): Promise<Regions | undefined> {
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
  view: View,
  retrieval: Retrieval,
  start: Visit,
  options: ExportOptions,
): Promise<ByteStream> {
  const { trees, local } = view;
  const members = new TarMembers(local.newScratch());
  let pricing = true;
  async function* walk(): AsyncGenerator<Member[]> {
    const onDamage = ({ path }: Visit, { message }: DamageError): void => {
      if (!pricing) options.onLeftOut(path, message);
    };
    for await (const visits of trees.walk(start, { onDamage })) yield members.of(visits);
  }
  const { portions, finish } = await readContent(view, retrieval, walk, options.signal);
  pricing = false;
  return { bytes: tarBytes(trees, members, portions, options), finish };
}
