# shellcheck shell=bash disable=SC2154
# The jobs of test/mpi/run whose statistics show that the hook still moves what MPI hands on.

# The calls of device.c whose send reaches the hook, and those whose receive does.
calls_for_the_hook() {
	case $mpi/$1 in
	*/--no-mpi) echo 6 6 ;;
	mpich/*) echo 5 3 ;;
	*) echo 5 5 ;;
	esac
}

# went_through_hook PROGRAM ENGINE OPTION: an MPI that went around libfabric would pass too.
went_through_hook() {
	local engine=$2 sends receives long
	read -r sends receives < <(calls_for_the_hook "$3")
	long=$((sends * LONG_SIZES))
	case $1/$engine in
	host/*)
		each_rank 'sum(.host.operations) > 0 and (.mpi.staged.operations // 0) == 0 and
			sum(.staged, .rendezvous, .served | .operations) == 0'
		;;
	device/off)
		each_rank "sum(.staged.operations) >= $(((sends + receives) * SIZES)) and
			sum(.rendezvous.operations) == 0"
		;;
	device/*)
		each_rank "sum(.staged.operations) >= $(((sends + receives) * (SIZES - LONG_SIZES))) and
			sum(.staged.bytes) < $LONG_BYTES and
			sum(.rendezvous.operations) == $long and
			sum(.pulled_bytes.$engine) >= $((receives * LONG_BYTES)) and
			sum(.pulled_bytes[]) == $((sends * LONG_BYTES))"
		;;
	window/*)
		each_rank "sum(.accesses.operations) == $WINDOW_ACCESSES and
			sum(.served.operations) == $WINDOW_ACCESSES and sum(.pulled_bytes.$engine) > 0"
		;;
	esac
}

# through_hook PROGRAM ENGINE OPTION [LAUNCHER OPTION]...
# ENGINE is off for no cooperation, ipc for the default engines, and provider for none.
through_hook() {
	local program name
	program=$(built "$1") || return
	[ "$2" = off ] || export FI_OFI_HOOK_HMEM_PEER=1
	[ "$2" != provider ] || export FI_OFI_HOOK_HMEM_PEER_{ENGINES=none,THRESHOLD=256K}
	export "${MPICH_RECIPE[@]}"
	launch -n 2 "${@:4}" "$fi_hmem" run --simulate cuda --stats=stats.json ${3:+"$3"} -- "$program" ||
		return
	for name in ${MPI_CASES[$1]}; do
		require grep -Fxq "verified $name" out
	done
	went_through_hook "${@:1:3}" || { cat stats.*.json && false; }
}

# by_option PROVIDER PROGRAM ENGINE
by_option() {
	through_hook "$2" "$3" "--mpi-ofi=$1"
}

# by_recipe PROVIDER PROGRAM ENGINE OPTION [LAUNCHER OPTION]...: the user chooses libfabric.
by_recipe() {
	FI_PROVIDER=$1 OMPI_MCA_opal_common_ofi_provider_include=$1 through_hook "${@:2}"
}

# The two ranks of fi_hmem check find each other through the launcher, and one of them prints.
check_as_ranks() {
	launch -n 2 "$fi_hmem" check --simulate cuda --provider tcp --max-size 1 --device 0,1 || return
	require [ "$(count '^PASS' out)" = 1 ]
	echo "verified check" >out
}

hook_jobs() {
	local name rxm='tcp;ofi_rxm' mtl=(--mca pml cm --mca mtl ofi --mca btl self --mca osc pt2pt)
	# The btl opens scalable endpoints, for which sockets keeps pointers into the info it is given.
	local btl=(--mca pml ob1 --mca btl 'self,ofi' --mca btl_ofi_mode 2 --mca osc rdma)
	for name in openmpi4 openmpi5 mpich intel; do
		job "$name/hook-check" check_as_ranks
	done
	job openmpi4/hook-device by_option "$rxm" device off
	job openmpi5/hook-device-ipc by_option "$rxm" device ipc
	job openmpi4/hook-recipe-device-provider by_recipe "$rxm" device provider '' "${mtl[@]}"
	job openmpi4/hook-recipe-host-ipc by_recipe "$rxm" host ipc '' "${mtl[@]}"
	job openmpi4/hook-alone-device-ipc by_recipe "$rxm" device ipc --no-mpi "${mtl[@]}"
	job openmpi4/hook-btl-host-ipc by_recipe sockets host ipc '' "${btl[@]}"
	job openmpi5/hook-btl-host by_recipe sockets host off '' "${btl[@]}"
	job mpich/hook-tcp-device-ipc by_option tcp device ipc
	job mpich/hook-tcp-window-provider by_option tcp window provider
	job mpich/hook-recipe-tcp-host by_recipe tcp host off ''
	job mpich/hook-recipe-tcp-host-ipc by_recipe tcp host ipc ''
	job mpich/hook-recipe-rxm-device-provider by_recipe "$rxm" device provider ''
	job mpich/hook-recipe-rxm-window-ipc by_recipe "$rxm" window ipc ''
	job mpich/hook-recipe-shm-device-ipc by_recipe shm device ipc ''
	job mpich/hook-recipe-shm-window-ipc by_recipe shm window ipc ''
	job mpich/hook-recipe-sockets-device by_recipe sockets device off ''
}
