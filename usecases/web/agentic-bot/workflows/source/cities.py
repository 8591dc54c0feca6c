"""Real airports, found by city, nickname or code."""

import re

# Code, city, other names, latitude, longitude, standard UTC offset, summer time, home airline.
# A city's main airport comes first.
TABLE = """
JFK|New York|nyc,ny,new york city,manhattan|40.64|-73.78|-5|us|DL
EWR|Newark||40.69|-74.17|-5|us|UA
LGA|New York|laguardia|40.78|-73.87|-5|us|DL
BOS|Boston||42.36|-71.01|-5|us|B6
IAD|Washington|dc,washington dc,dulles|38.95|-77.46|-5|us|UA
PHL|Philadelphia|philly|39.87|-75.24|-5|us|AA
ATL|Atlanta||33.64|-84.43|-5|us|DL
CLT|Charlotte||35.21|-80.94|-5|us|AA
MIA|Miami||25.79|-80.29|-5|us|AA
MCO|Orlando||28.43|-81.31|-5|us|B6
DTW|Detroit||42.21|-83.35|-5|us|DL
ORD|Chicago|ohare|41.98|-87.90|-6|us|UA
MSP|Minneapolis||44.88|-93.22|-6|us|DL
DFW|Dallas||32.90|-97.04|-6|us|AA
IAH|Houston||29.98|-95.34|-6|us|UA
AUS|Austin||30.19|-97.67|-6|us|AA
BNA|Nashville||36.12|-86.68|-6|us|AA
MSY|New Orleans|nola|29.99|-90.26|-6|us|DL
DEN|Denver||39.86|-104.67|-7|us|UA
SLC|Salt Lake City||40.79|-111.98|-7|us|DL
PHX|Phoenix||33.43|-112.01|-7||AA
LAS|Las Vegas|vegas|36.08|-115.15|-8|us|DL
LAX|Los Angeles|la|33.94|-118.41|-8|us|AA
SAN|San Diego||32.73|-117.19|-8|us|AS
SFO|San Francisco|sf,san fran,bay area|37.62|-122.38|-8|us|UA
PDX|Portland||45.59|-122.60|-8|us|AS
SEA|Seattle||47.45|-122.31|-8|us|AS
ANC|Anchorage||61.17|-150.00|-9|us|AS
HNL|Honolulu|hawaii|21.32|-157.92|-10||AS
YYZ|Toronto||43.68|-79.63|-5|us|AC
YUL|Montreal|montréal|45.47|-73.74|-5|us|AC
YVR|Vancouver||49.19|-123.18|-7||AC
MEX|Mexico City|cdmx|19.44|-99.07|-6||AM
CUN|Cancun|cancún|21.04|-86.88|-5||AM
PTY|Panama City|panama|9.07|-79.38|-5||CM
BOG|Bogota|bogotá|4.70|-74.15|-5||AV
LIM|Lima||-12.02|-77.11|-5||LA
SCL|Santiago||-33.39|-70.79|-4|chile|LA
EZE|Buenos Aires||-34.82|-58.54|-3||AR
GRU|Sao Paulo|são paulo|-23.43|-46.47|-3||LA
GIG|Rio de Janeiro|rio|-22.81|-43.25|-3||LA
LHR|London|lon,heathrow|51.47|-0.45|0|eu|BA
LGW|London|gatwick|51.15|-0.19|0|eu|BA
MAN|Manchester||53.35|-2.27|0|eu|BA
EDI|Edinburgh||55.95|-3.37|0|eu|BA
DUB|Dublin||53.42|-6.27|0|eu|EI
KEF|Reykjavik|reykjavík,iceland|63.99|-22.62|0||FI
LIS|Lisbon|lisboa|38.77|-9.13|0|eu|TP
OPO|Porto||41.24|-8.68|0|eu|TP
MAD|Madrid||40.47|-3.56|1|eu|IB
BCN|Barcelona||41.30|2.08|1|eu|VY
CDG|Paris|par,charles de gaulle|49.01|2.55|1|eu|AF
ORY|Paris|orly|48.72|2.38|1|eu|AF
NCE|Nice||43.66|7.22|1|eu|AF
AMS|Amsterdam|schiphol|52.31|4.76|1|eu|KL
BRU|Brussels||50.90|4.48|1|eu|SN
FRA|Frankfurt||50.03|8.56|1|eu|LH
MUC|Munich|münchen|48.35|11.79|1|eu|LH
BER|Berlin||52.37|13.50|1|eu|LH
HAM|Hamburg||53.63|9.99|1|eu|LH
ZRH|Zurich|zürich|47.46|8.55|1|eu|LX
GVA|Geneva||46.24|6.11|1|eu|LX
VIE|Vienna|wien|48.11|16.57|1|eu|OS
PRG|Prague|praha|50.10|14.26|1|eu|QS
BUD|Budapest||47.44|19.26|1|eu|W6
WAW|Warsaw||52.17|20.97|1|eu|LO
FCO|Rome|roma|41.80|12.24|1|eu|AZ
MXP|Milan|milano|45.63|8.72|1|eu|AZ
VCE|Venice|venezia|45.51|12.35|1|eu|AZ
CPH|Copenhagen||55.62|12.66|1|eu|SK
ARN|Stockholm||59.65|17.92|1|eu|SK
OSL|Oslo||60.19|11.10|1|eu|SK
HEL|Helsinki||60.32|24.96|2|eu|AY
ATH|Athens||37.94|23.94|2|eu|A3
IST|Istanbul||41.26|28.74|3||TK
TLV|Tel Aviv||32.01|34.89|2|israel|LY
CAI|Cairo||30.12|31.41|2|egypt|MS
DXB|Dubai||25.25|55.36|4||EK
AUH|Abu Dhabi||24.43|54.65|4||EY
DOH|Doha|qatar|25.27|51.61|3||QR
RUH|Riyadh||24.96|46.70|3||SV
LOS|Lagos||6.58|3.32|1||P4
ADD|Addis Ababa||8.98|38.80|3||ET
NBO|Nairobi||-1.32|36.93|3||KQ
JNB|Johannesburg|joburg|-26.14|28.25|2||SA
CPT|Cape Town||-33.97|18.60|2||SA
DEL|Delhi|new delhi|28.57|77.10|5.5||AI
BOM|Mumbai|bombay|19.09|72.87|5.5||AI
BLR|Bengaluru|bangalore|13.20|77.71|5.5||AI
BKK|Bangkok||13.69|100.75|7||TG
HAN|Hanoi||21.22|105.81|7||VN
SGN|Ho Chi Minh City|saigon|10.82|106.65|7||VN
KUL|Kuala Lumpur|kl|2.75|101.71|8||MH
SIN|Singapore||1.36|103.99|8||SQ
CGK|Jakarta||-6.13|106.66|7||GA
DPS|Bali|denpasar|-8.75|115.17|8||GA
MNL|Manila||14.51|121.02|8||PR
HKG|Hong Kong|hk|22.31|113.91|8||CX
TPE|Taipei||25.08|121.23|8||BR
PVG|Shanghai||31.14|121.81|8||MU
PEK|Beijing||40.08|116.58|8||CA
ICN|Seoul|incheon|37.46|126.44|9||KE
HND|Tokyo|tyo,haneda|35.55|139.78|9||NH
NRT|Tokyo|narita|35.77|140.39|9||JL
KIX|Osaka|kyoto|34.43|135.24|9||JL
SYD|Sydney||-33.95|151.18|10|australia|QF
MEL|Melbourne||-37.67|144.84|10|australia|QF
BNE|Brisbane||-27.38|153.12|10||QF
ADL|Adelaide||-34.95|138.53|9.5|australia|QF
PER|Perth||-31.94|115.97|8||QF
AKL|Auckland||-37.01|174.79|12|nz|NZ
WLG|Wellington||-41.33|174.81|12|nz|NZ
"""


def read_airport(row):
    code, city, aliases, latitude, longitude, offset, summer, airline = row.split("|")
    return {
        "code": code,
        "city": city,
        "label": f"{city} ({code})",
        "names": [name for name in [city.lower(), *aliases.split(",")] if name],
        "latitude": float(latitude),
        "longitude": float(longitude),
        "offset": float(offset),
        "summer": summer,
        "airline": airline,
    }


AIRPORTS = [read_airport(row) for row in TABLE.strip().split("\n")]


def find_airport(text):
    """Understands "SFO", "sf", "Paris, France", "London (LGW)" and "San Fransisco"."""
    plain = text[:100].lower().replace(".", "").replace("'", "")
    words = [word for word in re.findall(r"\w+", plain) if word not in ("airport", "the")]
    name = " ".join(words)
    for airport in AIRPORTS:
        if name == airport["code"].lower() or f"({airport['code']})" in text:
            return airport
    leading = [a for a in AIRPORTS if any(begins_with(name, known) for known in a["names"])]
    for airport in AIRPORTS:
        own = [airport["code"].lower(), *airport["names"][1:]]
        if airport in leading and any(word in own for word in words):
            return airport
    if leading:
        return leading[0]
    for airport in AIRPORTS:
        if any(is_typo(name, known) for known in airport["names"]):
            return airport
    raise ValueError(
        f"The sample inventory has no airport for '{text[:100]}'. "
        "Try a large city nearby, or an airport code such as LHR."
    )


def begins_with(name, known):
    """A short nickname must stand alone: "La Paz" is not LA."""
    return name == known or (len(known) > 3 and name.startswith(known + " "))


def is_typo(typed, known):
    """One letter wrong, missing, extra or out of place."""
    if len(known) < 5 or typed[:1] != known[0] or abs(len(typed) - len(known)) > 1:
        return False
    return any(shorter in without_a_letter(known) for shorter in without_a_letter(typed))


def without_a_letter(word):
    return [word[:index] + word[index + 1 :] for index in range(len(word) + 1)]
