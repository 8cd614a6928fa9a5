package mpi

// An abi holds what mpi.h would have told the compiler.
type abi struct {
	name                                  string
	world, self, byteType, errorsReturn   handle
	anySource, threadFunneled             int
	handleSize                            int // of MPI_Request
	statusSize, sourceOffset, errorOffset int
}

// A handle is predefined: either a constant or the address of a symbol.
type handle struct {
	value  uintptr
	symbol string
}

var openMPIABI = &abi{
	name:           "openmpi",
	world:          handle{symbol: "ompi_mpi_comm_world"},
	self:           handle{symbol: "ompi_mpi_comm_self"},
	byteType:       handle{symbol: "ompi_mpi_byte"},
	errorsReturn:   handle{symbol: "ompi_mpi_errors_return"},
	anySource:      -1,
	threadFunneled: 1,
	handleSize:     8,
	statusSize:     24,
	sourceOffset:   0,
	errorOffset:    8,
}

var mpichABI = &abi{
	name:           "mpich",
	world:          handle{value: 0x44000000},
	self:           handle{value: 0x44000001},
	byteType:       handle{value: 0x4c00010d},
	errorsReturn:   handle{value: 0x54000001},
	anySource:      -2,
	threadFunneled: 1,
	handleSize:     4,
	statusSize:     20,
	sourceOffset:   8,
	errorOffset:    16,
}

var standardABI = &abi{
	name:           "standard",
	world:          handle{value: 0x101},
	self:           handle{value: 0x102},
	byteType:       handle{value: 0x247},
	errorsReturn:   handle{value: 0x143},
	anySource:      -1,
	threadFunneled: 1024,
	handleSize:     8,
	statusSize:     32,
	sourceOffset:   0,
	errorOffset:    8,
}
