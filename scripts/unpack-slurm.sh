#!/bin/bash
# Unpacks the Slurm of another Debian release into a folder, without root, for `FARLET_BIN_DIR=FOLDER/bin npm test`.
# That release's programs need its own C library, so each is pointed at the unpacked one.
set -euo pipefail
[ $# = 2 ] || { echo "usage: $0 SUITE FOLDER, such as: $0 trixie /tmp/slurm-24.11" >&2; exit 2; }
suite=$1
mkdir "$2"
cd "$2"
folder=$PWD
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $(. /etc/os-release && echo "$VERSION_CODENAME")" | sort -u | head -1)
[ -n "$mirror" ] || { echo "apt has no source for this system's own release of Debian" >&2; exit 1; }

mkdir -p apt/lists/partial apt/none bin lib
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >apt/sources.list
touch apt/status
apt() {
  apt-get -q -o Dir::State::lists="$folder/apt/lists" -o Dir::State::status="$folder/apt/status" -o Dir::Cache="$folder/apt" \
    -o Dir::Etc::sourcelist="$folder/apt/sources.list" -o Dir::Etc::sourceparts="$folder/apt/none" \
    -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)" "$@"
}
apt update
packages=(slurmctld slurmd slurmdbd slurm-client slurm-wlm-{basic-plugins,jwt-plugin,mysql-plugin} munge patchelf)
mapfile -t libraries < <(apt --simulate --no-install-recommends install "${packages[@]}" | grep -oP '^Inst \Kz?lib\S+')
(cd apt && apt download "${packages[@]}" "${libraries[@]}")
for package in apt/*.deb; do dpkg -x "$package" root; done
rm -r apt

libs=$(echo "$folder"/root/usr/lib/*-linux-gnu)
loader=$(echo "$libs"/ld-linux*.so.*)
patch() { "$loader" --library-path "$libs" root/usr/bin/patchelf "$@"; }
for program in munged slurm{ctld,d,stepd,dbd} sbatch squeue sinfo scancel scontrol srun sacct sacctmgr; do
  cp -L "$(find root/usr/{s,}bin -xtype f \( -name "$program" -o -name "$program-wlm" \) | head -1)" "bin/$program"
  patch --set-interpreter "$loader" --force-rpath --set-rpath "$libs/slurm-wlm:$libs" "bin/$program"
done
# A plugin's own search path would hide the program's.
find "$libs/slurm-wlm" -type f -name '*.so' | while read -r plugin; do patch --remove-rpath "$plugin"; done
ln -s "$libs/slurm-wlm" lib/slurm
bin/slurmd -V
