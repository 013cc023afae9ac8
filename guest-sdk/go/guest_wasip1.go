package windlass

import (
	"context"
	"log/slog"
	"strings"
	"syscall"

	"windlass.dev/windlass/internal/abi"
	"windlass.dev/windlass/internal/wire"
)

const native = false

// The imports of contract 1.1.0 are reached through functions only. The linker keeps every exported method
// of a program that uses text/template, and a plugin must not import what it does not call.

func serverVersion(*Context) (string, *wire.Problem) { return abi.ServerVersion() }

func servedKinds(_ *Context, apiVersion string) ([]string, *wire.Problem) {
	return abi.Kinds(apiVersion)
}

func renew(request renewal) (string, *wire.Problem) { return abi.Renew(encode(request)) }

func packedPaths() []string { return abi.PackedPaths() }

func readPacked(path string) ([]byte, bool) { return abi.ReadPacked(path) }

func usePacked(map[string]string) (restore func()) { return func() {} }

// randomize draws on the source of crypto/rand, a package whose set-up would slow every plugin's start.
func randomize(bytes []byte) error { return syscall.RandomGet(bytes) }

func export(plugin Source) { abi.Guest = guest{plugin} }

func init() {
	export(nil)
	line := new(strings.Builder)
	// The host adds the time and the level, and the message goes before the attributes.
	onlyAttributes := func(groups []string, attribute slog.Attr) slog.Attr {
		if key := attribute.Key; len(groups) == 0 && (key == slog.LevelKey || key == slog.MessageKey) {
			return slog.Attr{}
		}
		return attribute
	}
	options := &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: onlyAttributes}
	slog.SetDefault(slog.New(hostLog{slog.NewTextHandler(line, options), line}))
	abi.BeginOwnInit()
}

// hostLog sends log/slog's records, and with them package log's, to the host at their own level.
type hostLog struct {
	slog.Handler
	line *strings.Builder
}

func (h hostLog) Handle(ctx context.Context, record slog.Record) error {
	h.line.Reset()
	untimed := slog.Record{}
	record.Attrs(func(attribute slog.Attr) bool { untimed.AddAttrs(attribute); return true })
	err := h.Handler.Handle(ctx, untimed)
	level := min(max((record.Level-slog.LevelDebug)/(slog.LevelInfo-slog.LevelDebug), 0), 3)
	abi.Log(uint32(level), strings.TrimSpace(record.Message+" "+h.line.String()))
	return err
}

func (h hostLog) WithAttrs(attributes []slog.Attr) slog.Handler {
	return hostLog{h.Handler.WithAttrs(attributes), h.line}
}

func (h hostLog) WithGroup(name string) slog.Handler {
	return hostLog{h.Handler.WithGroup(name), h.line}
}
