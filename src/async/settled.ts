/** Like `Promise.all`, but it rejects only once all have settled, so that nothing is left running. */
export async function allFinished<T>(tasks: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(tasks);
  return Promise.all(tasks);
}
