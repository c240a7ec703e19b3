import { openFileSystem } from "../files/open_file_system.ts";
import { encodeMarker, type Marker } from "../format/restore_marker.ts";
import { MARKER_NAME } from "../local/restore_marker.ts";
import { temporaryName } from "./side_names.ts";
import { trySync } from "./syncing.ts";

/** Removes the marker if it lists no restore. */
export function writeMarker(target: string, marker: Marker): void {
  const files = openFileSystem();
  const path = `${target}/${MARKER_NAME}`;
  const temporary = `${target}/${temporaryName(marker.token, MARKER_NAME)}`;
  if (files.find(temporary)) files.remove(temporary);
  const stat = files.find(path);
  if (stat && (stat.size === 0 || marker.restores.length === 0)) files.remove(path);
  if (marker.restores.length === 0) return;
  // No temporary file may come before the first marker, or nothing would tell whose it is.
  const written = stat?.size ? temporary : path;
  const file = files.create(written, 0o600);
  try {
    file.write(encodeMarker(marker), 0);
    trySync(() => file.sync());
  } catch (error) {
    files.remove(written);
    throw error;
  } finally {
    file.close();
  }
  if (written !== path) files.rename(written, path);
}
