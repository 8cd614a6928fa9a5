package main

import (
	"bufio"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// traceTargets times a whole run with a trace of DeepSeek-V3's shape against
// one with none. On the mpi transport, the task that reads the file is a rank.
func traceTargets() (targets []target) {
	folder, err := os.MkdirTemp("", "epbench-trace-")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	run := func(routing string) (seconds, megabytes float64) {
		start := time.Now()
		r := epbench("--transport=mpi", "--hidden=128", "--experts-per-rank=128", "--routing="+routing)
		return time.Since(start).Seconds(), float64(max(r.Ranks[0].PeakMemory, r.Ranks[1].PeakMemory)) / 1e6
	}
	var mostMemory float64
	for _, format := range []struct {
		name  string
		write func(io.Writer) error
		most  float64
	}{
		{".npy", func(w io.Writer) error { return writeTrace(w, "False") }, 5},
		{"Fortran-order .npy", func(w io.Writer) error { return writeTrace(w, "True") }, 10},
		{"vLLM reply", writeReply, 20},
	} {
		path := filepath.Join(folder, "trace")
		if err := writeFile(path, format.write); err != nil {
			log.Panic("write a trace: ", err) // which removes the folder
		}
		plain, plainMemory := run("uniform")
		traced, memory := run("trace:" + path)
		mostMemory = max(mostMemory, memory-plainMemory)
		detail := fmt.Sprintf("a run of %.1f s against %.1f", traced, plain)
		targets = append(targets, target{"1M x 58 x 8 as a " + format.name + ", seconds to load", detail, traced - plain, format.most})
	}
	return append(targets, target{"a rank's memory for such a trace, MB", "beyond that of uniform routing", mostMemory, 20})
}

func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(file, 1<<20)
	return errors.Join(write(buffered), buffered.Flush(), file.Close())
}

// writeTrace picks among 256 experts at random, which leaves some repeats.
func writeTrace(w io.Writer, fortranOrder string) error {
	const traceTokens, layers, picks = 1_000_000, 58, 8
	header := fmt.Sprintf("{'descr': '|u1', 'fortran_order': %s, 'shape': (%d, %d, %d), }\n", fortranOrder, traceTokens, layers, picks)
	if _, err := w.Write(append(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header))), header...)); err != nil {
		return err
	}
	_, err := io.CopyN(w, rand.NewChaCha8([32]byte{}), traceTokens*layers*picks)
	return err
}

func writeReply(w io.Writer) error {
	write := func(text string) error {
		_, err := io.WriteString(w, text)
		return err
	}
	encoder := base64.NewEncoder(base64.StdEncoding, w)
	return errors.Join(write(`{"choices": [{"routed_experts": "`), writeTrace(encoder, "False"), encoder.Close(), write(`"}]}`))
}
