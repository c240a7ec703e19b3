// What the walk makes of the names that are not folders.
import { checkFileSize, tryAttributes } from "../../files/file_operations.ts";
import type { FileStat } from "../../files/file_system.ts";
import type { RelativePath } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import { pointerLine } from "../../format/pointer.ts";
import { entryOf, type FileItem, type Item } from "../items.ts";
import type { Pass } from "../pass.ts";
import type { PointerReading } from "../pointers/read_pointer.ts";
import { mayBeRemoved } from "../pointers/removable.ts";
import type { OpenFolder } from "./open_folder.ts";

function linkedEntry(pass: Pass, path: RelativePath, name: string, stat: FileStat): Entry {
  const entry = entryOf(name, stat);
  // With rounded inodes, different files would pass for names of one.
  if (stat.links > 1 && !stat.roundedInode) entry.hardLink = pass.hardLinks.groupOf(path, stat);
  return entry;
}

export function fileItem(
  pass: Pass,
  { rules, remote, unreliable }: OpenFolder,
  path: RelativePath,
  name: string,
  stat: FileStat,
  pointer?: PointerReading,
): FileItem {
  checkFileSize(stat, path);
  const item: FileItem = {
    type: "file",
    path,
    entry: linkedEntry(pass, path, name, stat),
    state: "unread",
    ctime: stat.ctime,
    inode: stat.inode,
    lane: rules.laneOf(path, false),
    remote: remote || stat.roundedInode === true,
    record: undefined,
  };
  if (unreliable) item.unreliable = true;
  if (pointer) item.pointer = pointer.entry ? pointerLine(pointer.entry) : "taken";
  if (pointer?.fault) pass.problem(path, `its pointer ${pointer.fault}. The file itself is archived`);
  if (rules.removes(path, false) && mayBeRemoved(pass, item)) item.remove = true;
  return item;
}

/** Reads the extended attributes of a folder or special file. Trouble with them costs nothing else. */
export function addAttributes(
  pass: Pass,
  folder: OpenFolder,
  item: Extract<Item, { type: "enter" | "entry" }>,
): Item {
  const { attributes, attributeFault } = tryAttributes(() => pass.files.attributes(pass.locate(item.path)));
  item.entry.attributes = attributes;
  item.attributeFault = attributeFault;
  if (attributeFault) folder.evidence = undefined;
  return item;
}

/** A symlink, FIFO or device. */
export function specialItem(
  pass: Pass,
  folder: OpenFolder,
  path: RelativePath,
  name: string,
  stat: FileStat,
): Item {
  const entry = linkedEntry(pass, path, name, stat);
  if (stat.kind === "symlink") entry.target = pass.files.readLink(pass.locate(path));
  return addAttributes(pass, folder, { type: "entry", path, entry });
}
