/* Reading and writing the tun device's packets. */
#include "sandbox/init/network/network.h"

#include "request.h"
#include "util/map.h"

#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#define REPORTED_MAX 50
#define DNS_PORT 53

static int events = -1;
static uint32_t own_address;
static bool has_proxy;

static void read_packets(Watcher *);

static bool read_own_address(void) {
    struct ifreq device = {.ifr_name = "eth0"};
    struct sockaddr_in address;
    AUTO_CLOSE int any = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (ioctl(any, SIOCGIFADDR, &device) < 0)
        return false;
    memcpy(&address, &device.ifr_addr, sizeof address);
    own_address = address.sin_addr.s_addr;
    return true;
}

uint32_t tun_address(void) {
    return own_address;
}

/* With offloads the kernel passes up to 64 KiB in one packet, and wants no sum over its data. */
void network_prepare(void) {
    static Watcher reader = {read_packets};
    if (ioctl(INIT_TUN_FD, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO_ECN) < 0)
        return;
    /* The device then goes with its namespace, in the background. Init's end would wait for it. */
    ioctl(INIT_TUN_FD, TUNSETPERSIST, 1);
    events = epoll_create1(EPOLL_CLOEXEC);
    if (!read_own_address() || !network_watch(INIT_TUN_FD, EPOLLIN, &reader))
        _exit(0);
}

int network_descriptor(void) {
    return events;
}

void network_note_proxy(void) {
    has_proxy = true;
}

bool network_has_proxy(void) {
    return has_proxy;
}

bool network_watch(int fd, uint32_t wanted, Watcher *watcher) {
    struct epoll_event event = {wanted, {watcher}};
    return epoll_ctl(events, EPOLL_CTL_ADD, fd, &event) == 0 ||
           epoll_ctl(events, EPOLL_CTL_MOD, fd, &event) == 0;
}

void network_unwatch(int fd) {
    epoll_ctl(events, EPOLL_CTL_DEL, fd, nullptr);
}

/* The internet's sum of 16-bit words (RFC 1071), before it is inverted. */
static uint16_t add_up(const void *data, size_t length) {
    uint32_t sum = 0;
    for (size_t at = 0; at < length; at += 2) {
        uint16_t word = 0;
        memcpy(&word, (const char *)data + at, smaller(2, length - at));
        sum += word;
    }
    while (sum >> 16)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t)sum;
}

/* A packet that the kernel does not take is lost, as on any network. */
void tun_write(const Packet *packet) {
    struct iovec parts[] = {{(void *)&packet->offload, sizeof packet->offload},
                            {(void *)packet->bytes, ntohs(packet->ip.tot_len)}};
    (void)!writev(INIT_TUN_FD, parts, LENGTH(parts));
}

static void write_packet(Packet *packet, uint32_t from, uint32_t to) {
    packet->ip.saddr = from;
    packet->ip.daddr = to;
    packet->ip.check = 0;
    packet->ip.check = (uint16_t)~add_up(packet->bytes, (size_t)packet->ip.ihl * 4);
    tun_write(packet);
}

/* The checksum is left as a network card would get it: only that of the pseudo-header. */
void tun_forward(Packet *packet, Endpoint from, Endpoint to) {
    uint16_t *header = packet_contents(packet);
    const uint32_t pseudo[] = {from.address, to.address, htonl(packet->ip.protocol),
                               htonl((uint32_t)packet_contents_length(packet))};
    packet->offload.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM;
    packet->offload.csum_start = (uint16_t)(packet->ip.ihl * 4);
    packet->offload.csum_offset = packet->ip.protocol == IPPROTO_TCP
                                      ? offsetof(struct tcphdr, check)
                                      : offsetof(struct udphdr, check);
    header[0] = from.port;
    header[1] = to.port;
    header[packet->offload.csum_offset / 2] = add_up(pseudo, sizeof pseudo);
    write_packet(packet, from.address, to.address);
}

static Packet *make_packet(uint8_t protocol, const void *header, size_t header_length,
                           const void *data, size_t length) {
    static Packet packet;
    packet.offload = (struct virtio_net_hdr){};
    packet.ip =
        (struct iphdr){.version = IPVERSION,
                       .ihl = sizeof packet.ip / 4,
                       .tot_len = htons((uint16_t)(sizeof packet.ip + header_length + length)),
                       .ttl = IPDEFTTL,
                       .protocol = protocol};
    memcpy(mempcpy(packet_contents(&packet), header, header_length), data, length);
    return &packet;
}

void tun_send(uint8_t protocol, Endpoint from, Endpoint to, const void *header,
              size_t header_length, const void *data, size_t length) {
    tun_forward(make_packet(protocol, header, header_length, data, length), from, to);
}

void tun_refuse(const Packet *packet, uint8_t code) {
    Packet *answer =
        make_packet(IPPROTO_ICMP, &(struct icmphdr){.type = ICMP_DEST_UNREACH, .code = code},
                    sizeof(struct icmphdr), packet->bytes, (size_t)packet->ip.ihl * 4 + 8);
    struct icmphdr *icmp = packet_contents(answer);
    icmp->checksum = (uint16_t)~add_up(icmp, packet_contents_length(answer));
    write_packet(answer, packet->ip.daddr, packet->ip.saddr);
}

/* The sender gets an error at once, and the gateway makes friction of it. */
static void refuse(Packet *packet) {
    static Map reported; /* a set of addresses */
    uint32_t address = packet->ip.daddr;
    tun_refuse(packet, ICMP_PKT_FILTERED);
    if (has_proxy && reported.count < REPORTED_MAX &&
        !map_set_once(&reported, &address, sizeof address, ""))
        question_ask("DATAGRAM", dns_name_of(address), nullptr, nullptr);
}

/* Only a later fragment may be too short to have ports. */
bool packet_is_from(const Packet *packet, size_t length, uint32_t address) {
    const struct iphdr *ip = &packet->ip;
    return length >= sizeof *ip && ip->version == IPVERSION && ip->ihl >= sizeof *ip / 4 &&
           ntohs(ip->tot_len) == length && ip->saddr == address &&
           length >= (size_t)ip->ihl * 4 + (ntohs(ip->frag_off) & IP_OFFMASK ? 1 : 8);
}

/* Multicasts and broadcasts have nobody to hear them, and a fragment has no ports. */
static bool is_worth_taking(const struct iphdr *ip) {
    return !(ntohs(ip->frag_off) & IP_OFFMASK) && !IN_MULTICAST(ntohl(ip->daddr)) &&
           ip->daddr != INADDR_BROADCAST;
}

static void take(Packet *packet) {
    const struct udphdr *udp = packet_contents(packet);
    if (packet->ip.protocol == IPPROTO_TCP)
        tcp_take(packet);
    else if (packet->ip.protocol == IPPROTO_UDP && udp->dest == htons(DNS_PORT))
        dns_answer((Endpoint){packet->ip.saddr, udp->source},
                   (Endpoint){packet->ip.daddr, udp->dest}, (const uint8_t *)(udp + 1),
                   packet_contents_length(packet) - sizeof *udp);
    /* The sandbox's own errors about a late answer are no attempt to get out. */
    else if (packet->ip.protocol != IPPROTO_ICMP ||
             *(uint8_t *)packet_contents(packet) == ICMP_ECHO)
        refuse(packet);
}

static void read_packets(Watcher *) {
    static Packet packet;
    struct iovec parts[] = {{&packet.offload, sizeof packet.offload},
                            {packet.bytes, sizeof packet.bytes}};
    for (int i = 0; i < PACKETS_AT_ONCE; i++) {
        ssize_t count = readv(INIT_TUN_FD, parts, LENGTH(parts));
        if (count < (ssize_t)sizeof packet.offload)
            return;
        if (packet_is_from(&packet, (size_t)count - sizeof packet.offload, own_address) &&
            !peer_send(&packet) && is_worth_taking(&packet.ip))
            take(&packet);
    }
}

void network_serve(void) {
    struct epoll_event ready[16];
    int count = epoll_wait(events, ready, LENGTH(ready), 0);
    for (int i = 0; i < count; i++) {
        Watcher *watcher = ready[i].data.ptr;
        watcher->serve(watcher);
    }
}
