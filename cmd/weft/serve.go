package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/weft/weft/anthropic"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/openai"
)

func init() { commands["serve"] = command{summary: "serve the OpenAI and Anthropic APIs", run: serve} }

const (
	headerTimeout  = 10 * time.Second
	maxHeaderBytes = 64 << 10
	// Longer than load balancers keep an idle connection, which can be 10 minutes, so
	// that none sends a request on one that is being closed.
	idleTimeout = 620 * time.Second
	// Time for requests that were cut off to say so to their clients.
	farewell = 2 * time.Second
)

type serveFlags struct {
	models                                modelList
	addr                                  string
	handler                               openai.Options
	readTimeout, drainDelay, drainTimeout time.Duration
	verbose                               bool
}

func addServeFlags(fs *flag.FlagSet, model *llm.Options) *serveFlags {
	s := new(serveFlags)
	fs.Var(&s.models, "m", nameUsage+"; to serve several, repeat the flag as NAME=MODEL (default "+llm.DefaultModel+")")
	fs.StringVar(&s.addr, "addr", "127.0.0.1:8080", "`address` to listen on; :8080 is every interface")
	fs.StringVar(&s.handler.APIKey, "api-key", "", "`key` that clients must send (default $WEFT_API_KEY, which ps does not show)")
	fs.BoolVar(&s.handler.PublicMetrics, "public-metrics", false, "serve /metrics without the key, for a scraper that cannot send one")
	fs.StringVar(&s.handler.ModelName, "name", "", "serve the model under this `name` alone (default: its own, and any that a client asks for)")
	fs.IntVar(&model.MaxBatch, "max-batch", 0, "most `requests` that run at once (default 32 on a CPU; on a GPU 128, or what suits -memory-share)")
	fs.IntVar(&model.MaxQueue, "max-queue", 1024, "most `requests` that wait; any more get 429")
	fs.Int64Var(&s.handler.MaxBodyBytes, "max-body", 8<<20, "largest request, in `bytes`")
	fs.DurationVar(&s.readTimeout, "read-timeout", time.Minute, "time that a client may send nothing of its request")
	fs.DurationVar(&s.handler.WriteTimeout, "write-timeout", 30*time.Second, "time that a client may read nothing of its answer")
	fs.DurationVar(&s.drainDelay, "drain-delay", 0, "after SIGTERM, time to keep serving while /healthz fails")
	fs.DurationVar(&s.drainTimeout, "drain-timeout", 25*time.Second, "after that, time for running requests to finish")
	fs.BoolVar(&s.handler.Strict, "strict", false, "refuse a parameter that is unknown, instead of ignoring it")
	fs.BoolVar(&s.handler.SuggestedSampling, "suggested-sampling", false, "take the sampling settings that a request leaves out from the model's own files")
	fs.BoolVar(&s.verbose, "v", false, "log each request")
	return s
}

func (s *serveFlags) check(model *llm.Options) error {
	if _, _, err := net.SplitHostPort(s.addr); err != nil {
		return usagef("-addr must be HOST:PORT or :PORT, not %q", s.addr)
	}
	if s.handler.MaxBodyBytes <= 0 || s.readTimeout <= 0 || s.handler.WriteTimeout <= 0 {
		return usagef("-max-body, -read-timeout and -write-timeout must be above 0")
	}
	if model.MaxBatch < 0 || model.MaxQueue < 0 || s.drainDelay < 0 || s.drainTimeout < 0 {
		return usagef("-max-batch, -max-queue, -drain-delay and -drain-timeout cannot be negative")
	}
	if s.handler.ModelName != "" && s.models.hasNames() {
		return usagef("-name is for a single plain -m: name each model as -m NAME=MODEL")
	}
	model.MaxQueue = cmp.Or(model.MaxQueue, -1) // llm's way to say none
	// A secret that is read from a file often ends with a line end.
	s.handler.APIKey = strings.TrimSpace(cmp.Or(s.handler.APIKey, os.Getenv("WEFT_API_KEY")))
	return nil
}

func serve(ctx context.Context, c *console, args []string) error {
	fs := c.flags("serve", "[flags]")
	mf := new(modelFlags)
	mf.addDeviceFlags(fs)
	mf.addGeneratorFlags(fs)
	mf.addPoolingFlag(fs)
	s := addServeFlags(fs, &mf.options)
	if err := c.parseFlagsOnly(fs, args); err != nil {
		return err
	}
	if err := s.check(&mf.options); err != nil {
		return err
	}
	// A port that is taken should show before a long download, not after it.
	if err := probeAddress(s.addr); err != nil {
		return err
	}
	level := slog.LevelInfo
	if s.verbose {
		level = slog.LevelDebug
	}
	log := c.logger(level)
	mf.options.Logger, s.handler.Logger = log, log
	for _, source := range s.models.replaced {
		log.Warn("a later -m replaces this model: to serve several, name each as -m NAME=MODEL", "model", source)
	}
	err := s.models.open(ctx, c, mf)
	if err == nil {
		if note := unusedGPUNote(s.models.models[0].model.Device(), hasNVIDIAGPU); note != "" {
			log.Warn(note)
		}
		err = s.listen(ctx)
	}
	return cmp.Or(err, s.models.close())
}

func probeAddress(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return listener.Close()
}

// listen opens the port only now, so that a TCP health check passes only once the models can answer.
func (s *serveFlags) listen(ctx context.Context) error {
	host, err := s.models.handler(s.handler)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", s.addr)
	if err != nil {
		return err
	}
	log := s.handler.Logger
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && !addr.IP.IsLoopback() && s.handler.APIKey == "" {
		log.Warn("anyone who can reach this address can use the model: set WEFT_API_KEY to require a key")
	}
	handler := anthropic.Join(host)
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: min(headerTimeout, s.readTimeout),
		ReadTimeout:       s.readTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			keepSendQueueShort(conn)
			return ctx
		},
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	defer func() { _ = server.Close() }()
	log.Info("serving", "url", "http://"+listener.Addr().String()+"/v1")
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	log.Info("draining", "running", s.models.running())
	handler.Drain()
	server.SetKeepAlivesEnabled(false)
	time.Sleep(s.drainDelay)
	return s.drain(server, handler)
}

func (s *serveFlags) drain(server *http.Server, handler *anthropic.Handler) error {
	if shutdown(server, s.drainTimeout) == nil {
		return nil
	}
	cut := handler.Abort()
	_ = shutdown(server, farewell)
	if cut > 0 {
		return fmt.Errorf("%d requests were cut off after -drain-timeout %v", cut, s.drainTimeout)
	}
	return nil
}

func shutdown(server *http.Server, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return server.Shutdown(ctx)
}
