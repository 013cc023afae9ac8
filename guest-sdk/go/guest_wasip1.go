package windlass

import (
	"context"
	"log/slog"
	"strings"

	"windlass.dev/windlass/internal/abi"
)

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
