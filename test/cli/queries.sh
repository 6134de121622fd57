#!/bin/bash
# The preload library: what a provider is asked, and what the program is told.
# shellcheck source=test/cli/common.bash
. "$HMEM_TEST_SRCDIR/test/cli/common.bash"
built=$prefix/../test/cli
export FI_PROVIDER_PATH=$built/providers
hooked=("$fi_hmem" run --)

# An answer names the program's own fabric and domain, as it does with no hook.
reuses() {
	expect 0 "$built/queries" reuse "$1"
	mv out bare
	expect 0 "${hooked[@]}" "$built/queries" reuse "$1"
	cmp -s bare out || fail "with no hook: $(cat bare)"
}

passes_inner_handles() {
	expect 0 "${hooked[@]}" "$built/queries" pass tcp
	has out '^asked fabric=provider domain=provider handle=provider'
	lacks out '=hook|=none'
}

# invisible PROVIDER QUERIES: a program that does not ask for FI_HMEM sees no difference.
# An address of shm holds the process id.
invisible() {
	expect 0 "$fi_hmem" run --no-preload -- "$built/queries" plain "$1"
	mv out bare
	expect 0 "${hooked[@]}" "$built/queries" plain "$1"
	count "$2" out '^asked'
	has out '^dlerror=/no/such/library'
	diff -I fi_shm:// bare out || fail "the preload library shows"
}

# offers ACTION PATTERN VARIABLE=VALUE...
offers() {
	expect 0 env "${@:3}" "${hooked[@]}" "$built/queries" "$1" picky
	has out "^offer .*$2"
}

never_hides_a_true_demand() {
	PICKY_ALLOCATED=1 expect 1 "${hooked[@]}" "$built/queries" hmem picky
	lacks out '^offer'
}

# caller NAME STATUS OPTION...: a module of that name asks tcp for FI_HMEM.
caller() {
	cp "$built/client-module.so" "$1"
	expect "$2" "$fi_hmem" run "${@:3}" -- "$built/loader" local "./$1" offers tcp
	if [ "$2" = 0 ]; then has out '^tcp.* hmem=1'; else has err 'fi_getinfo: No data'; fi
}

aside reuses shm
aside passes_inner_handles
aside invisible picky 2
aside invisible shm 0
aside invisible absent 0
gather

# Only the provider's offer with FI_HMEM has an inject size of 8.
aside offers hmem 'inject=8 allocated=0 mr_hmem=0'
aside offers hmem-allocated 'inject=8 allocated=1 mr_hmem=0'
aside offers hmem 'domain=shm\+tcp ' FI_PICKY_LINKS=shm+tcp
aside never_hides_a_true_demand
gather

aside caller libnccl-net-ofi.so 1
aside caller librccl-net.so 1
aside caller librccl-net.so 0 --peer
aside caller libother.so 0
gather
