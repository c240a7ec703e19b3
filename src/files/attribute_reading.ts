// Trouble with a file's extended attributes must cost neither its content nor its other attributes.
import { type Attributes, FileError, isFileError } from "./file_system.ts";

export interface AttributeReading {
  attributes: Attributes;
  /** Why some may be missing. */
  attributeFault?: string;
}

/** Some of a file's attributes could not be read. */
export class AttributeError extends FileError {
  constructor({ errno, reason, path }: FileError, readonly readable: Attributes) {
    super(errno, reason, "read the extended attributes of", path);
  }
}

export function tryAttributes(read: () => Attributes): AttributeReading {
  try {
    return { attributes: read(), attributeFault: undefined };
  } catch (error) {
    if (!isFileError(error)) throw error;
    return {
      attributes: error instanceof AttributeError ? error.readable : [],
      attributeFault: error.reason,
    };
  }
}
