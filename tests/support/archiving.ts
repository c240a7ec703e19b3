// Archives a folder into an open repository, on this thread.
import { archive as archiveSource } from "../../src/archive/archive.ts";
import { folderSource } from "../../src/archive/folder/folder_source.ts";
import { INLINE_WORKERS } from "../../src/base/workers.ts";

/** Takes the options of the archive, of its folder and of its selection as one. `source` may be `{ path }`. */
function withSource({ source, keepSecret, ...options }) {
  const { exclude, scope, excludeCaches, oneFileSystem, stateFolder } = options;
  const selection = { exclude, scope, excludeCaches, oneFileSystem, stateFolder };
  const folder = { ...options, selection, keepSecret: () => keepSecret };
  return { ...options, source: source.read ? source : folderSource(source.path, folder) };
}

export function archive(repository, options) {
  const { signal = new AbortController().signal, progress = { phase: "" }, onEvent = () => {} } = options;
  const context = { signal, progress, workers: options.workers ?? INLINE_WORKERS, emit: onEvent };
  return archiveSource(context, repository, withSource(options));
}
