/* SPDX-License-Identifier: BSD-2-Clause */
/* The arithmetic of atomics, on integers of up to 64 bits. */
#include <endian.h>
#include <string.h>

#include "op.h"

bool simnic_alu_supports(enum simnic_verb verb, enum fi_datatype datatype, enum fi_op op)
{
	if ((unsigned)datatype > FI_UINT64)
		return false;
	if (verb == SIMNIC_COMPARE)
		return op >= FI_CSWAP && op <= FI_MSWAP;
	return (unsigned)op <= FI_ATOMIC_WRITE && (verb == SIMNIC_FETCH || op != FI_ATOMIC_READ);
}

static uint64_t combine(enum fi_op op, uint64_t value, uint64_t operand, uint64_t sign)
{
	const bool smaller = (operand ^ sign) < (value ^ sign);

	switch (op) {
	case FI_MIN:
		return smaller ? operand : value;
	case FI_MAX:
		return smaller ? value : operand;
	case FI_SUM:
		return value + operand;
	case FI_PROD:
		return value * operand;
	case FI_LOR:
		return value || operand;
	case FI_LAND:
		return value && operand;
	case FI_BOR:
		return value | operand;
	case FI_BAND:
		return value & operand;
	case FI_LXOR:
		return !value != !operand;
	case FI_BXOR:
		return value ^ operand;
	default:
		return operand;
	}
}

static bool should_swap(enum fi_op op, uint64_t comparand, uint64_t value)
{
	switch (op) {
	case FI_CSWAP:
		return comparand == value;
	case FI_CSWAP_NE:
		return comparand != value;
	case FI_CSWAP_LE:
		return comparand <= value;
	case FI_CSWAP_LT:
		return comparand < value;
	case FI_CSWAP_GE:
		return comparand >= value;
	default:
		return comparand > value;
	}
}

/* Where a narrow integer lies within a wide one. */
static char *low_bytes(uint64_t *wide, size_t size)
{
	return (char *)wide + (BYTE_ORDER == BIG_ENDIAN ? sizeof(*wide) - size : 0);
}

static uint64_t load(const char *bytes, size_t size)
{
	uint64_t value = 0;

	memcpy(low_bytes(&value, size), bytes, size);
	return value;
}

void simnic_alu_apply(const struct simnic_header *header, char *values, const char *operands)
{
	const size_t size = hmem_datatype_size(header->datatype);
	const enum fi_op op = header->atomic_op;

	/* The signed types are the even ones. Flipping their top bit orders them as unsigned. */
	const uint64_t sign = size && header->datatype % 2 == 0 ? 1ULL << (8 * size - 1) : 0;

	for (size_t at = 0; at < header->extent; at += size) {
		const uint64_t operand = load(operands + at, size);
		const uint64_t comparand = header->verb == SIMNIC_COMPARE ?
						   load(operands + header->extent + at, size) :
						   0;
		uint64_t value = load(values + at, size);

		if (header->verb != SIMNIC_COMPARE)
			value = combine(op, value, operand, sign);
		else if (op == FI_MSWAP)
			value = (operand & comparand) | (value & ~comparand);
		else if (should_swap(op, comparand ^ sign, value ^ sign))
			value = operand;
		memcpy(values + at, low_bytes(&value, size), size);
	}
}
