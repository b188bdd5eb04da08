package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const patience = 180 * time.Second

func tlsConfig(settings map[string]string) (*tls.Config, error) {
	authority, err := os.ReadFile(settings["ssl.ca.location"])
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authority)
	if chain, hasOwn := settings["ssl.certificate.location"]; hasOwn {
		own, err := tls.LoadX509KeyPair(chain, settings["ssl.key.location"])
		config.Certificates = []tls.Certificate{own}
		return config, err
	}
	return config, nil
}

// Sends its topic's name with franz-go, and prints the first record there. The settings have
// librdkafka's names.
func roundTrip(address, topic string, pairs []string) error {
	settings := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		settings[name] = value
	}
	options := []kgo.Opt{kgo.SeedBrokers(address), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(pollInterval)}
	if _, usesTLS := settings["ssl.ca.location"]; usesTLS {
		config, err := tlsConfig(settings)
		if err != nil {
			return err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	deadline, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := client.ProduceSync(deadline, &kgo.Record{Topic: topic, Value: []byte(topic)}).FirstErr(); err != nil {
		return err
	}
	fetches := client.PollRecords(deadline, 1)
	fetches.EachRecord(func(record *kgo.Record) { fmt.Println(string(record.Value)) })
	return fetches.Err()
}
