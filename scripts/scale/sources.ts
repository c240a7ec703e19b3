import { join } from "node:path";
import { KiB, MiB } from "../../src/base/buffers.ts";
import { formatBytes, plural } from "../../src/base/text.ts";
import { writeRandom } from "../measure/trees.ts";

/** A synthetic folder to archive. */
export interface Source {
  title: string;
  files: number;
  /** About how much disk one copy of it takes. */
  diskBytes: number;
  /** The most that an archive may read. */
  dataBytes?: number;
  create(root: string): void;
  /** Takes half of the content away, which gives prune its work. */
  halve(root: string): void;
}

/** Files of a few hundred bytes, no two alike. */
export function smallFiles(files: number, perFolder: number): Source {
  const folderOf = (number: number): string => `folder-${Math.floor(number / perFolder)}`;
  const pathOf = (root: string, number: number): string => join(root, folderOf(number), `file-${number}.txt`);
  return {
    title: `${plural(files, "file")}${perFolder < files ? "" : " in one folder"}`,
    files,
    diskBytes: files * 5 * KiB,
    create(root): void {
      for (let number = 0; number < files; number++) {
        if (number % perFolder === 0) Deno.mkdirSync(join(root, folderOf(number)));
        Deno.writeTextFileSync(pathOf(root, number), `${crypto.randomUUID()}\n`.repeat(1 + number % 20));
      }
    },
    halve(root): void {
      for (let number = 0; number < files; number += 2) Deno.removeSync(pathOf(root, number));
    },
  };
}

function oneFile(
  title: string,
  bytes: number,
  dataBytes: number,
  fill: (file: Deno.FsFile) => void,
): Source {
  return {
    title: `A ${title} of ${formatBytes(bytes)}`,
    files: 1,
    diskBytes: dataBytes,
    dataBytes,
    create(root): void {
      using file = Deno.createSync(join(root, "disk.img"));
      file.truncateSync(bytes);
      fill(file);
    },
    halve: (root) => Deno.truncateSync(join(root, "disk.img"), Math.floor(bytes / 2)),
  };
}

export function largeFile(bytes: number): Source {
  return oneFile("file", bytes, bytes, (file) => writeRandom(file, bytes));
}

/** A hundredth of it is data, in stretches of 4 MiB. */
export function sparseFile(bytes: number): Source {
  const [stretch, stride] = [4 * MiB, 400 * MiB];
  const stretches = Math.ceil(bytes / stride);
  return oneFile("sparse file", bytes, stretches * stretch, (file) => {
    for (let at = 0; at < stretches; at++) {
      file.seekSync(at * stride, Deno.SeekMode.Start);
      writeRandom(file, stretch);
    }
  });
}
