// Starting a restore, and the folders of this machine that one can choose from.
import { dirname, isAbsolute, join, resolve } from "node:path";
import * as v from "valibot";
import { requireOriginalFolder } from "../../api/snapshots.ts";
import { UsageError } from "../../base/errors.ts";
import { systemReason } from "../../files/file_system.ts";
import { unquoted } from "../../files/ignore_pattern.ts";
import { expandHome, homeDirectory } from "../../store/store_options.ts";
import { Conflict } from "../restores.ts";
import { get, post, Text } from "../route.ts";
import type { Site } from "../site.ts";
import { pathFrom } from "./browse.ts";

const MAX_PATHS = 5000;
const MAX_FOLDERS = 1000;

/** Nobody who looks at the page knows firn's working directory, so a path must be whole. */
function wholePath({ runner }: Site, typed: string): string {
  const path = expandHome(unquoted(typed.trim()), runner.env);
  if (isAbsolute(path)) return resolve(path);
  throw new UsageError(
    "bad-target",
    "Give the folder's whole path on the machine that runs firn, such as /srv/restored.",
  );
}

async function subfolders(folder: string): Promise<{ name: string; path: string }[]> {
  const found = [];
  for await (const { name, isDirectory, isSymlink } of Deno.readDir(folder)) {
    const path = join(folder, name);
    if (isDirectory || (isSymlink && (await Deno.stat(path).catch(() => {}))?.isDirectory)) {
      found.push({ name, path });
    }
    if (found.length > MAX_FOLDERS) break;
  }
  return found.sort((a, b) => a.name.localeCompare(b.name));
}

export const RESTORE_ROUTES = {
  /** Without a `target`, the files go back to where they were. With no `paths`, all of them do. */
  "restore": post(
    {
      repository: Text,
      snapshot: Text,
      paths: v.pipe(v.array(Text), v.maxLength(MAX_PATHS)),
      target: v.optional(Text),
      conflict: Conflict,
    },
    async (site, { repository, conflict, ...input }) => {
      const snapshot = await site.browsers.use(
        repository,
        (browser) => browser.snapshot(input.snapshot),
      );
      const target = input.target === undefined
        ? requireOriginalFolder(snapshot)
        : wholePath(site, input.target);
      const paths = input.paths.map(pathFrom);
      const order = {
        repository,
        name: snapshot.name,
        snapshot: snapshot.id,
        paths: paths.some((path) => path === "") ? [] : paths,
        target,
        conflict,
      };
      return { job: site.restores.start(order).view.id };
    },
  ),

  "local-folders": get({ path: v.optional(Text) }, async (site, input) => {
    const path = input.path ? wholePath(site, input.path) : homeDirectory(site.runner.env) ?? resolve("/");
    let problem: string | undefined;
    const folders = await subfolders(path).catch((error) => {
      problem = `It cannot be listed: ${systemReason(error)}.`;
      return [];
    });
    if (folders.length > MAX_FOLDERS) problem = "It has more folders than these. Type the path of another.";
    const parent = dirname(path) === path ? undefined : dirname(path);
    return { path, parent, folders: folders.slice(0, MAX_FOLDERS), problem };
  }),
};
