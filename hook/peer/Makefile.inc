include hook/peer/copy/Makefile.inc

out_lib_libfabric_libhook_hmem_fi_so_SOURCES += \
	hook/peer/access.c hook/peer/access.h hook/peer/agent.c hook/peer/agent.h \
	hook/peer/atomic.c hook/peer/call.c hook/peer/call.h hook/peer/card.c hook/peer/card.h \
	hook/peer/channel.c hook/peer/channel.h hook/peer/contact.c hook/peer/contact.h \
	hook/peer/errand.c hook/peer/errand.h hook/peer/fetch.c hook/peer/fetch.h \
	hook/peer/lease.c hook/peer/lease.h hook/peer/link.c hook/peer/link.h hook/peer/match.c \
	hook/peer/match.h hook/peer/member.c hook/peer/offer.c hook/peer/offer.h hook/peer/ops.c \
	hook/peer/ops.h \
	hook/peer/parcel.c hook/peer/parcel.h hook/peer/peer.h hook/peer/pull.c hook/peer/pull.h \
	hook/peer/rendezvous.c hook/peer/rendezvous.h hook/peer/rma.c hook/peer/served.c \
	hook/peer/served.h hook/peer/tables.h hook/peer/tagged.c hook/peer/thread.c \
	hook/peer/turn.c hook/peer/view.c hook/peer/view.h hook/peer/wire.c hook/peer/wire.h
