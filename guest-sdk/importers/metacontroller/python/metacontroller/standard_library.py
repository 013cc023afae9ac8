"""The modules that every hook finds. The SDK carries only those that some code names."""
# ruff: noqa: F401

import __future__

import abc
import argparse
import base64
import binascii
import collections
import collections.abc
import contextlib
import copy
import dataclasses
import datetime
import enum
import functools
import hashlib
import hmac
import http
import http.server
import io
import ipaddress
import itertools
import json
import logging
import math
import operator
import os
import os.path
import pathlib
import pprint
import random
import re
import secrets
import signal
import socket
import socketserver
import string
import sys
import textwrap
import threading
import time
import traceback
import typing
import urllib.parse
import uuid
