// Reads the files of a drop event, including those in dropped directories.

/** Return all files at or below a FileSystemEntry. */
async function collectFiles(entry) {
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const reader = entry.createReader();
  const files = [];
  while (true) {
    // readEntries returns at most 100 entries for each call, and none at the end.
    const childEntries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (childEntries.length === 0) return files;
    for (const childEntry of childEntries) files.push(...(await collectFiles(childEntry)));
  }
}

export async function collectDroppedFiles(dataTransfer) {
  // The items are readable only during the event handler, so they are copied before the first await.
  const items = [...dataTransfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const fileLists = await Promise.all(items.map(({ entry, file }) => (entry ? collectFiles(entry) : [file])));
  return fileLists.flat();
}
