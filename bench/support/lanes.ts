/** Does `work` for each index, sixteen at a time. */
export async function inLanes(total: number, work: (index: number) => Promise<unknown>) {
  let next = 0;
  await Promise.all(
    Array.from({ length: 16 }, async () => {
      while (next < total) await work(next++);
    }),
  );
}
