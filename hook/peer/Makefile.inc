include hook/peer/copy/Makefile.inc

out_lib_libfabric_libhook_hmem_fi_so_SOURCES += \
	hook/peer/access.c hook/peer/access.h hook/peer/call.c hook/peer/call.h hook/peer/card.c \
	hook/peer/card.h hook/peer/conn.c hook/peer/conn.h hook/peer/contact.c \
	hook/peer/contact.h hook/peer/control.c hook/peer/control.h hook/peer/domain.c \
	hook/peer/domain.h hook/peer/endpoint.c hook/peer/fetch.c hook/peer/fetch.h \
	hook/peer/inbound.c hook/peer/inbound.h hook/peer/keys.c hook/peer/keys.h \
	hook/peer/name.c hook/peer/name.h hook/peer/ops.c hook/peer/ops.h hook/peer/outbound.c \
	hook/peer/outbound.h hook/peer/packet.c hook/peer/packet.h hook/peer/peer.h \
	hook/peer/probe.c hook/peer/probe.h hook/peer/progress.c hook/peer/progress.h \
	hook/peer/rndv_recv.c hook/peer/rndv_recv.h hook/peer/rndv_send.c hook/peer/rndv_send.h \
	hook/peer/served.c hook/peer/served.h hook/peer/thread.c hook/peer/thread.h \
	hook/peer/view.c hook/peer/view.h hook/peer/wire.c hook/peer/wire.h
