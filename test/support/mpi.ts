// Debian's Open MPI and MPICH in an image, and PMIx for a site's hosts. LuaJIT calls MPI, so no compiler is needed.

import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { debianPackage } from "../../src/dev/programs/debian.ts";
import { cacheDir } from "../../src/host/program-cache.ts";
import type { Host } from "./far-host.ts";
import type { TestImage } from "./images.ts";

const libraries = `/usr/lib/${process.arch === "x64" ? "x86_64" : "aarch64"}-linux-gnu`;
const unpack = (name: string, packages: string[]) =>
  debianPackage(cacheDir(process.env), name, { packages, withLibraries: true });

/** `mpi LIBRARY [RANK CODE]` adds up the ranks' numbers, counted from 1. That rank calls MPI_Abort instead. */
const program = `#!/bin/luajit
local ffi = require "ffi"
ffi.cdef [[
  extern char ompi_mpi_comm_world[1], ompi_mpi_int[1], ompi_mpi_op_sum[1];
  int MPI_Init(void *, void *), MPI_Finalize(void), MPI_Abort(intptr_t, int), MPI_Barrier(intptr_t);
  int MPI_Comm_rank(intptr_t, int *), MPI_Comm_size(intptr_t, int *), MPI_Get_processor_name(char *, int *);
  void _exit(int);
  int MPI_Allreduce(void *, void *, int, intptr_t, intptr_t, intptr_t);
]]
local mpi = ffi.load(({ openmpi = "libmpi.so.40", mpich = "libmpich.so.12" })[arg[1]], true)
local world, int, sum = 0x44000000, 0x4c000405, 0x58000003
if arg[1] == "openmpi" then
  local function handle(name) return ffi.cast("intptr_t", mpi[name]) end
  world, int, sum = handle "ompi_mpi_comm_world", handle "ompi_mpi_int", handle "ompi_mpi_op_sum"
end
local rank, size, length, host = ffi.new "int[1]", ffi.new "int[1]", ffi.new "int[1]", ffi.new "char[1024]"
mpi.MPI_Init(nil, nil)
mpi.MPI_Comm_rank(world, rank)
mpi.MPI_Comm_size(world, size)
mpi.MPI_Get_processor_name(host, length)
mpi.MPI_Barrier(world)
if rank[0] == tonumber(arg[2]) then
  io.stderr:write("rank " .. rank[0] .. " gives up\\n")
  mpi.MPI_Abort(world, tonumber(arg[3]))
end
-- So much that the ranks of one host copy it straight from each other's memory.
local count = 2 ^ 18
local own, all = ffi.new("int[?]", count, rank[0] + 1), ffi.new("int[?]", count)
mpi.MPI_Allreduce(own, all, count, int, sum, world)
for index = 1, count - 1 do assert(all[index] == all[0]) end
print(("rank %d of %d on %s has the sum %d"):format(rank[0], size[0], ffi.string(host), all[0]))
if arg[1] == "openmpi" then return mpi.MPI_Finalize() end
-- Over UCX's TCP, MPICH 4.0 may hang in MPI_Finalize. So its ranks wait for each other in the volume /work.
io.stdout:flush()
os.execute(("touch /work/%d; until [ $(ls /work | wc -l) = %d ]; do sleep 0.1; done"):format(rank[0], size[0]))
ffi.C._exit(0)
`;

async function mpiImage(): Promise<TestImage> {
  const root = await unpack("mpi", ["libopenmpi3", "libmpich12", "libucx0", "libpmix2", "openmpi-common", "luajit"]);
  const within = (folder: string, pattern: RegExp) =>
    readdirSync(root + folder).flatMap((name) => (pattern.test(name) ? `${folder}/${name}` : []));
  // Those for fabrics that no test host has would only look for them.
  const components = within(`${libraries}/openmpi/lib/openmpi3`, /^mca_(?!.*(ucx|ofi|psm|openib))/);
  const loaded = [
    ...components,
    ...within(libraries, /^libmpi(ch)?\.so\.\d+$/),
    ...within(`${libraries}/ucx`, /^libuct_cma\.so\.\d+$/),
    ...within(`${libraries}/pmix2/lib/pmix`, /zlib/),
  ];
  const lua = join(root, "usr/bin/luajit");
  const env = { ...process.env, LD_LIBRARY_PATH: `${root}${libraries}:${root}${libraries.replace("/usr", "")}` };
  const needed = execFileSync("ldd", [lua, ...loaded.map((path) => root + path)], { encoding: "utf8", env });
  const texts = within("/usr/share/openmpi", /\.txt$/);
  const sources = new Set([...[...loaded, ...texts].map((path) => root + path), ...needed.match(/\/\S+(?= \()/g)!]);
  const fileAt = (path: string) => ({ content: readFileSync(path), mode: 0o755 });
  const files = Object.fromEntries([...sources].map((path) => [path.replace(root, ""), fileAt(path)]));
  return { files: { ...files, "/bin/luajit": fileAt(lua), "/bin/mpi": { content: program, mode: 0o755 } } };
}

export async function mpiSoftware() {
  const pmix = await unpack("pmix", ["libpmix2", "libpmix-dev"]);
  return {
    image: await mpiImage(),
    /** Slurm's plugin looks for PMIx at the path of Debian's package alone. Its slurmd must then start again. */
    equip(host: Host) {
      host.exec("mount", "-n", "-t", "overlay", "-o", `lowerdir=${pmix}${libraries}:${libraries}`, "pmix", libraries);
      // UCX looks there for the interfaces, which would be this machine's.
      host.exec("mount", "-n", "-t", "sysfs", "sysfs", "/sys");
    },
    /** Gives a function that brings the library back. */
    hidePmix(host: Host) {
      const library = realpathSync(`${pmix}${libraries}/libpmix.so`).replace(realpathSync(pmix), "");
      host.exec("mount", "-n", "--bind", "/dev/null", library);
      return () => void host.exec("umount", "-n", library);
    },
  };
}
